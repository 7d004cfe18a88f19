"""COCO, Pascal VOC, LabelMe, DOTA and class folders."""

import json
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_datasets import BOXES, ROWS, SETTINGS, add, assert_refused, dota, read, training_data, voc, write
from PIL import Image
from support import python

from lookonce import LookonceError
from lookonce.datasets.reading import read_dataset
from lookonce.evaluation.classes import same_classes


def labelme(width=80, height=40):
    shapes = [
        {"label": "cat", "shape_type": "circle", "points": [[40, 20], [50, 20]]},
        {"label": "dog", "shape_type": "polygon", "group_id": 1, "points": [[60, 0], [65, 0], [65, 5]]},
        {"label": "dog", "shape_type": "polygon", "group_id": 1, "points": [[70, 9], [80, 20], [70, 20]]},
    ]
    return json.dumps({"shapes": shapes, "imageWidth": width, "imageHeight": height})


def coco(width=80, height=40, file_name="a.png", **extra):
    return json.dumps(
        {
            "images": [{"id": 42, "file_name": file_name, "width": width, "height": height}],
            "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
            "annotations": [
                {"id": number, "image_id": 42, "category_id": category, "bbox": [x1, y1, x2 - x1, y2 - y1]} | extra
                for number, (category, (x1, y1, x2, y2)) in enumerate(zip((3, 90), BOXES, strict=True))
            ],
        }
    )


@pytest.mark.parametrize(
    ("image", "label", "content", "format_name"),
    [
        ("JPEGImages/a.png", "Annotations/a.xml", voc(), "Pascal VOC"),
        ("a.PNG", "a.XML", "\ufeff" + voc(0, 0), "Pascal VOC"),
        ("test.png", "test.xml", voc(), "Pascal VOC"),
        ("a.png", "a.json", labelme(), "LabelMe"),
        ("images/a.png", "labelTxt/a.txt", dota(), "DOTA"),
        ("val2017/a.png", "annotations/instances_val2017.json", coco(), "COCO"),
        ("images/train/a.png", "annotations/train.json", "\ufeff" + coco(), "COCO"),
        ("valid/a.png", "valid/_annotations.coco.json", coco().replace("42", "42.0"), "COCO"),
        ("images/a.png", "result.json", coco(file_name="C:\\label-studio\\upload\\a.png"), "COCO"),
    ],
    ids=lambda value: value[:24],
)
def test_each_format_gives_the_same_boxes(image, label, content, format_name):
    add(f"set/{image}", f"set/{label}", content)
    for source in ["set", *([f"set/{label}"] if format_name == "COCO" else [])]:
        dataset = read(source)
        [[sample]] = dataset.splits.values()
        assert (dataset.format, dataset.names, sample.objects.classes.tolist()) == (format_name, ("cat", "dog"), [0, 1])
        np.testing.assert_allclose(sample.objects.boxes, BOXES, atol=1e-6)


def test_one_name_in_two_splits_keeps_its_own_labels():
    add("set/train/a.png", "set/train/a.xml", voc())
    add("set/val/a.png", "set/val/a.xml", voc().replace("cat", "ant"))
    dataset = read()
    assert dataset.names == ("ant", "cat", "dog")
    assert [samples[0].objects.classes.tolist() for samples in dataset.splits.values()] == [[1, 2], [0, 2]]


@pytest.mark.parametrize(("label", "content"), [("a.xml", voc), ("a.json", labelme), ("all.json", coco)])
def test_stated_size_decides_the_orientation(label, content):
    Path("set").mkdir()
    (exif := Image.Exif())[0x0112] = 6
    for stored, upright in (((80, 40), False), ((40, 80), True)):
        Image.new("RGB", stored).save("set/a.png", exif=exif)
        write(f"set/{label}", content(80, 40))
        [sample] = read().splits["all"]
        assert (sample.upright, sample.read().pixels.shape) == (upright, (40, 80, 3))
    write(f"set/{label}", content(160, 80))
    with pytest.raises(LookonceError, match="another size"):
        read()


def test_task_chooses_between_cocos_files():
    add(
        "set/val/a.png",
        "set/annotations/instances_val.json",
        coco(iscrowd=1, area=9, segmentation={"counts": "abc", "size": [40, 80]}),
    )
    write("set/annotations/person_keypoints_val.json", coco(keypoints=[40, 20, 2]))
    write("set/annotations/captions_val.json", coco())
    objects = read().splits["val"][0].objects
    assert (objects.crowd.all(), objects.keypoints) == (True, None)
    with pytest.raises(LookonceError, match="run-length mask is broken"):
        read(task="segment")
    assert read(task="pose").splits["val"][0].objects.keypoints.tolist() == [[[40, 20, 2]]] * 2


def test_voc_lists_speak_of_their_own_folder(capsys):
    for job in ("one", "two"):
        for name in ("a", "camera/b", "c"):
            add(f"set/{job}/JPEGImages/{name}.png", f"set/{job}/Annotations/{name}.xml", voc().replace("cat", job))
        write(f"set/{job}/ImageSets/Main/trainval.txt", "a\ncamera/b\n")
    write("set/two/ImageSets/Main/val.txt", "a\n")
    dataset = read()
    found = {split: [dataset.names[s.objects.classes[0]] for s in samples] for split, samples in dataset.splits.items()}
    assert found == {"train": ["one", "one", "two"], "val": ["two"]}
    assert "no split lists are left out (2 images)" in capsys.readouterr().err


def test_cvats_rotation_is_applied():
    rotation = "<attributes><attribute><name>rotation</name><value>45</value></attribute></attributes></object>"
    add("voc/a.png", "voc/a.xml", voc().replace("</object>", rotation, 1))
    add("coco/a.png", "coco/all.json", coco(attributes={"rotation": 45}))
    for source in ("voc", "coco"):
        np.testing.assert_allclose(
            read(source).splits["all"][0].objects.boxes[0], [25.86, 5.86, 54.14, 34.14], atol=0.01
        )


def test_fractions_where_pixels_belong():
    add("set/a.png", "set/all.json", coco(bbox=[0.1, 0.1, 0.4, 0.3]))
    with pytest.raises(LookonceError, match="fractions, where pixels belong"):
        read()


def test_rotated_boxes_are_kept():
    add("set/images/a.png", "set/labelTxt/a.txt", "10 10 14 6 34 26 30 30 small car 1")
    dataset = read(task="obb")
    assert dataset.names == ("small car",)
    np.testing.assert_allclose(
        dataset.splits["all"][0].objects.rotated, [[22, 18, 800**0.5, 32**0.5, math.pi / 4]], atol=1e-3
    )


def test_class_folders():
    for name in ("train/cat/1.png", "train/dog/1.png", "val/dog/1.png"):
        add(f"set/{name}")
    dataset = read(task=None)
    assert (dataset.task, dataset.names, dataset.splits["val"][0].objects.classes.tolist()) == (
        "classify",
        ("cat", "dog"),
        [1],
    )
    with pytest.raises(LookonceError, match="whole image, but the detect task needs boxes"):
        read()
    for name in ("bus", "car", "train"):
        add(f"vehicles/unpacked/{name}/1.png")
    assert read("vehicles", task=None).names == ("bus", "car", "train")


def test_voc_and_yolo_forms_of_bccd_agree(shared):
    published, converted = read(shared / "exports/bccd-voc"), read(shared / "bccd")
    assert (published.names, list(published.splits)) == (converted.names, ["train", "val", "test"])
    for split, samples in published.splits.items():
        twins = {Path(sample.path).name: sample.objects for sample in converted.splits[split]}
        assert len(twins) == len(samples)
        for sample in samples:
            # The conversion took VOC's first pixel for an edge.
            np.testing.assert_allclose(
                sample.objects.boxes + np.array([1, 1, 0, 0]), twins[Path(sample.path).name].boxes, atol=1.01
            )
            np.testing.assert_array_equal(sample.objects.classes, twins[Path(sample.path).name].classes)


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


@pytest.mark.parametrize("encoding", ["GBK", "Shift_JIS", "UTF-16"])
def test_xml_is_read_in_its_declared_encoding(encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>{voc().replace("cat", "猫")}'
    add("set/a.png", "set/a.xml", text.encode(encoding))
    dataset = read()
    assert (dataset.names, dataset.splits["all"][0].objects.boxes.tolist()) == (("dog", "猫"), BOXES)


def test_voc_counts_pixels_from_one():
    box = "<object><name>a</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    written = [(1, 1, 80, 40), (11, 21, 11, 30), (0, 0, 9, 9), (5, 5, 5, 5)]
    add("set/a.png", "set/a.xml", f"<annotation>{''.join(box.format(*sides) for sides in written)}</annotation>")
    assert read().splits["all"][0].objects.boxes.tolist() == [[0, 0, 80, 40], [10, 20, 11, 30], [0, 0, 9, 9]]


def test_labelmes_reserved_labels_are_no_classes():
    content = json.loads(labelme())
    for name in ("__ignore__", "_background_"):
        content["shapes"].append({"label": name, "points": [[2, 2], [20, 2], [20, 14]]})
    add("set/a.png", "set/a.json", json.dumps(content))
    dataset = read()
    objects = dataset.splits["all"][0].objects
    assert dataset.names == ("cat", "dog")
    np.testing.assert_allclose(objects.for_training(()).boxes, BOXES, atol=1e-6)
    regions = objects[objects.crowd]
    assert (regions.classes.tolist(), regions.boxes.tolist()) == ([0, 1], [[2, 2, 20, 14]] * 2)

    content = json.loads(coco())
    content["categories"].append({"id": 0, "name": "_background_"})
    add("converted/a.png", "converted/all.json", json.dumps(content))
    assert read("converted").names == ("cat", "dog")


def test_cvats_brush_masks_are_objects_and_cocos_crowds_are_not():
    content = json.loads(coco(iscrowd=1, area=400))
    for annotation, start in zip(content["annotations"], (30 * 40 + 10, 60 * 40), strict=True):
        counts = [start, *[20] * 39]
        annotation["segmentation"] = {"size": [40, 80], "counts": [*counts, 40 * 80 - sum(counts)]}
    content["annotations"][0]["attributes"] = {"occluded": False}
    add("set/images/default/a.png", "set/annotations/instances_default.json", json.dumps(content))
    learnt = read(task="segment").splits["all"][0].objects.for_training(["masks"])
    assert (learnt.boxes.tolist(), learnt.masks[0].pixels().sum()) == (BOXES[:1], 400)


def test_roboflows_rotated_boxes_take_the_yamls_classes():
    for split in ("train", "valid"):
        add(f"set/{split}/images/a.png", f"set/{split}/labelTxt/a.txt", dota().replace("cat", "wild-cat"))
    write("set/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [dog, wild cat]")
    data = training_data(task="obb")
    assert data.names == ("dog", "wild cat")
    for [sample] in (data.train, data.val):
        assert (sample.objects.classes.tolist(), sample.objects.boxes.tolist()) == ([1, 0], BOXES)
    write("set/data.yaml", "train: ../train/images\nnames: [dog]")
    assert_refused("`wild-cat` is not in `names`")


@pytest.mark.parametrize(
    ("folders", "named"),
    [
        ("stop yield train valid test", "test, train, valid"),
        ("cat dog test", "test"),
        ("JPEGImages SegmentationClass SegmentationObject", "JPEGImages, SegmentationClass, SegmentationObject"),
        ("train/image train/mask val/image val/mask", "image, mask"),
    ],
)
def test_parts_of_a_dataset_are_no_classes(folders, named):
    for folder in folders.split():
        add(f"set/{folder}/a.png")
    assert_refused(f"folders named {named} are", task="classify")


@pytest.mark.parametrize("names", [("mask", "no_mask"), ("invalid", "valid"), ("0", "180", "270", "90")])
def test_class_folders_are_sorted_as_text(names):
    for name in names:
        add(f"set/{name}/a.png")
    assert read(task=None).names == names


def test_classes_that_differ_only_in_case_or_sign_match_by_their_exact_names():
    assert same_classes(["90", "-90", "a", "A"], ["-90", "90", "A", "a"]).tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize("with_yaml", [False, True])
@pytest.mark.parametrize(
    ("label", "content", "found"),
    [
        ("images/_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\n0.png,plate,24,16,72,30", "CSV table"),
        ("boxes.csv", "images/0.png,24,16,72,30,plate", "CSV table"),
        ("annotations.xml", '<annotations><image name="0.png"><box label="plate"/></image></annotations>', "CVAT"),
        ("label_2/0.txt", "Car 0 0 0 24 16 72 30 1 1 1 0 0 9 0", "KITTI"),
        ("labels/0.txt", "Car 0.00 0 -1.57 24 16 72 30 1 1 1 0 0 9 0", "KITTI"),
        ("annotations/0.txt", "24,16,48,14,1,4,0,0", "VisDrone"),
        ("annotations/0.txt", "0 .5 .5 .5 .5", "YOLO rows, but in the folder `annotations`"),
    ],
)
def test_labels_that_are_not_read_are_named(label, content, found, with_yaml):
    add("set/images/0.png", f"set/{label}", content)
    if with_yaml:
        write("set/data.yaml", "train: images\nnames: [plate]")
    assert_refused(f"{Path(label).name}: the labels are .*{found}")


def test_image_labelled_only_in_another_format_is_no_background():
    for number in range(9):
        add(f"set/{number}.png", f"set/{number}.txt")
    add("set/9.png", "set/9.xml", voc())
    assert_refused(r"only in another format[\s\S]*9\.xml")


def test_composed_and_decomposed_accents_are_one_class():
    composed, decomposed = "M\u00f6we", "Mo\u0308we"
    add("set/a.png", "set/a.xml", voc().replace("cat", composed).replace("dog", decomposed))
    assert read().names == (composed,)
    assert same_classes([composed], [decomposed]).tolist() == [0]
