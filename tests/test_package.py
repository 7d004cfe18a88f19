import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from made_datasets import add, assert_refused, read
from support import TINY_MODEL, python

from lookonce import YOLO
from lookonce.datasets.formats import FORMATS
from lookonce.network.blocks import BLOCKS


def test_only_training_imports_torch(tiny_weights, shapes):
    code = """
import sys
from lookonce.cli.main import main
model, data = sys.argv[1:]
for line in (f"predict {model} source={data}/images/val", f"val {model} data={data}", f"check data={data}"):
    assert main(line.split()) == 0
assert "torch" not in sys.modules
"""
    finished = python(code, f"model={tiny_weights}", shapes.parent)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.linux
def test_nothing_opens_a_connection(tiny_weights, shapes):
    """In a namespace with only loopback, every attempt of any thread or child is traced, C libraries' too."""
    if not shutil.which("strace") or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs strace and network namespaces")
    code = """
import sys, time
from lookonce import YOLO
model = YOLO(sys.argv[1])
for engine in ("openvino", "onnxruntime", "torch"):
    model.predict(sys.argv[2] + "/images/val", save=True, engine=engine)
model.val(data=sys.argv[2])
model.train(data=sys.argv[2], epochs=1)
time.sleep(1)
assert "openvino_telemetry" not in sys.modules
"""
    home = Path("home").absolute()
    home.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    tracer = [
        "unshare",
        "-rn",
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "trace",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
    ]
    finished = python(code, tiny_weights, shapes.parent, prefix=tracer, env=environment)
    assert finished.returncode == 0, finished.stderr
    assert "exited with 0" in Path("trace").read_text()
    assert "AF_INET" not in Path("trace").read_text()
    assert list(home.rglob("*")) == []


def test_the_examples_for_contributors_work(monkeypatch):
    page = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text("utf-8")
    monkeypatch.setitem(BLOCKS, "GhostConv", None)  # so that it is gone afterwards
    defined = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, defined)
    Path("ghost.yaml").write_text(TINY_MODEL.replace("C2f, [16, True]", "GhostConv, [16, 3]"))
    assert "model.3.cv2.conv.weight" in YOLO(YOLO("ghost.yaml").save("ghost")).weights.tensors

    FORMATS.append(defined["NamedRows"]())
    try:
        add("set/a.png", "set/a.txt", "Car 24 16 72 30")
        assert read().splits["all"][0].objects.boxes.tolist() == [[24, 16, 72, 30]]
        add("set/b.png", "set/b.txt", "Car nan 16 72 30")
        assert_refused(r"a row cannot be read[\s\S]*b\.txt:1")
    finally:
        FORMATS.pop()
