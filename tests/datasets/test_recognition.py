"""Each dataset is read in the format that it has."""

from pathlib import Path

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
