"""Each dataset is read in the format that it has."""

import numpy as np
import pytest
from made_datasets import BOXES, add, assert_clean, assert_refused, coco, dota, labelme, lay_out, read, voc, write


def test_yaml_in_a_further_folder_is_found():
    lay_out()
    write("docker-compose.yml", "a: 1\n---\nb: 2")
    assert_clean(".")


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


@pytest.mark.parametrize("with_yaml", [False, True])
def test_yolo_labels_in_an_unusual_folder_are_named(with_yaml):
    add("set/images/0.png", "set/boxes/0.txt", "0 .5 .5 .5 .5")
    if with_yaml:
        write("set/data.yaml", "train: images\nnames: [plate]")
    assert_refused("0.txt: the labels are YOLO rows, but in the folder `boxes`")


def test_image_labelled_only_in_another_format_is_no_background():
    for number in range(9):
        add(f"set/{number}.png", f"set/{number}.txt")
    add("set/9.png", "set/9.xml", voc())
    assert_refused(r"only in another format[\s\S]*9\.xml")
