"""Any input gives labels or a clear error, within limits on memory and time."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_datasets import ROWS, SETTINGS, add, coco, dota, labelme, voc, write
from support import python

from lookonce import LookonceError
from lookonce.datasets.reading import read_dataset

BOMBS = {
    "data.yaml": "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)) + SETTINGS,
    "self.yaml": SETTINGS + "a: &a [*a]",
    "deep.yaml": SETTINGS + "a: " + "[" * 500_000,
    "large.yaml": SETTINGS + "#" * (3 << 20),
    "classes.yaml": "train: .\nnc: 999999999",
    "deep.json": "[" * 1_000_000,
    "a.xml": '<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><annotation>&y;</annotation>',
    "b.xml": '<!DOCTYPE a [<!ENTITY x SYSTEM "secret.txt">]><annotation>&x;</annotation>',
    "c.xml": "<a>" * 1_000_000,
    "d.txt": "999999999999 0.5 0.5 0.1 0.1",
    "e.txt": None,
}


@pytest.mark.linux
def test_bombs_are_refused_under_a_cap_on_memory_and_time():
    sources = []
    for name, content in BOMBS.items():
        add(f"{name}/{Path(name).stem}.png", f"{name}/{name}", content or "")
        sources.append(name if name.endswith((".xml", ".txt")) else f"{name}/{name}")
    with open("e.txt/e.txt", "wb") as file:
        file.truncate(8 << 30)
    code = """
import resource, sys
from lookonce import LookonceError
from lookonce.datasets.reading import read_dataset
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (300 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for source in sys.argv[1:]:
    try: read_dataset(source).findings.enforce(source)
    except LookonceError as error: print(repr(str(error)))
"""
    finished = python(code, *sources)
    causes = [
        "aliases",
        "aliases",
        "nested",
        "limit of 2 MiB",
        "100,000 classes",
        "nested",
        "entities",
        "entities",
        "depth",
        "class ids",
        "64 MiB",
    ]
    for line, cause in zip(finished.stdout.splitlines(), causes, strict=True):
        assert cause in line, finished.stderr


VALID = {
    "a.txt": ROWS,
    "b.txt": dota(),
    "a.xml": voc(),
    "a.json": labelme(),
    "all.json": coco(),
    "data.yaml": "train: .\nnames: [a, b]",
}


PIECES = st.sampled_from(
    [*'0-.,"[]{}<>:&*!\\ \n\0', "1e999", "null", "[]", "{}", "true", "nan", '"x"', "9" * 5000]
).map(str.encode)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 99) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=8,
)


def assert_read_or_refused(name, content):
    folder = Path(name.replace(".", "-"))
    if not folder.exists():
        add(folder / ("b.png" if name == "b.txt" else "a.png"))
    write(folder / name, content)
    with suppress(LookonceError):
        dataset = read_dataset(folder)
        for sample in (sample for samples in dataset.splits.values() for sample in samples):
            boxes = sample.objects.boxes
            assert ((boxes[:, :2] >= 0) & (boxes[:, :2] < boxes[:, 2:]) & (boxes[:, 2:] <= sample.shape[::-1])).all()
            assert (sample.objects.classes < len(dataset.names)).all()


@pytest.mark.parametrize("name", VALID)
@given(
    edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 8), PIECES | st.binary(max_size=6)), max_size=3),
    whole=st.booleans(),
)
def test_any_bytes_give_labels_or_our_error(name, edits, whole):
    content = VALID[name].encode() if whole else b""
    for place, length, piece in edits:
        place %= len(content) + 1
        content = content[:place] + piece + content[place + length :]
    assert_read_or_refused(name, content)


@pytest.mark.parametrize("name", ["a.json", "all.json"])
@given(data=st.data())
def test_any_json_gives_labels_or_our_error(name, data):
    extra = {"segmentation": [[1, 1, 5, 1, 5, 5]], "keypoints": [1, 1, 2], "area": 4, "iscrowd": 0}
    document = parent = json.loads(coco(**extra) if name == "all.json" else labelme())
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not isinstance(parent[key], dict | list) or data.draw(st.integers(0, 3)) == 0:
            break
        parent = parent[key]
    parent[key] = data.draw(JSON_VALUES)
    assert_read_or_refused(name, json.dumps(document))
