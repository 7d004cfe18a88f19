import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_datasets import add, coco, read, write
from PIL import Image
from random_datasets import NAMES, assert_same_labels, random_dataset

from lookonce import LookonceError, convert
from lookonce.datasets.formats import writer_named
from lookonce.datasets.writing import write_dataset
from lookonce.geometry.masks import PixelMask, Window
from lookonce.geometry.run_lengths import encode_mask

ALL_TASKS = ("detect", "segment", "obb", "pose")
TASKS = dict.fromkeys(("yolo", "coco", "cvat", "label-studio"), ALL_TASKS) | {
    "labelme": ALL_TASKS[:3],
    "voc": ["detect"],
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("key", "task"), [(key, task) for key, tasks in TASKS.items() for task in tasks])
def test_every_format_reads_what_it_writes_within_half_a_pixel(key, task, seed):
    dataset = random_dataset(seed, task, ["train", "val", "test"] if seed % 2 else ["all"])
    write_dataset(dataset, target := writer_named(key), Path("set"))
    found = read(task=task)
    assert (found.format, found.findings.of_level("warning")) == (target.name, [])
    assert_same_labels(found, dataset, task)
    assert found.names == NAMES or "class order" not in target.holds
    assert found.keypoints == dataset.keypoints
    assert_same_labels(read(convert(data="set", format="coco", out="again"), task=task), dataset, task)


@pytest.mark.parametrize("key", TASKS)
def test_the_mark_of_unreviewed_images_lasts_and_keeps_them_out_of_val(key, capsys):
    dataset = random_dataset(0, "detect", ["train", "val"])
    for samples in dataset.splits.values():
        samples[:2] = [replace(sample, unreviewed=True) for sample in samples[:2]]
    write_dataset(dataset, writer_named(key), Path("set"))
    for folder in ("set", convert(data="set", out="again")):
        found = read(folder)
        assert [[own.unreviewed for own in samples].count(True) for samples in found.splits.values()] == [2, 0]
        assert len(found.splits["val"]) == 4 and "unreviewed, and are left out (2 images)" in capsys.readouterr().err
    assert len(read(convert(data="set", out="checked", reviewed=True)).splits["val"]) == 6


@pytest.mark.parametrize("key", ["coco", "cvat", "yolo", "labelme", "label-studio"])
def test_a_mask_keeps_its_pixels(key, capsys):
    flags = np.zeros((40, 80), bool)
    flags[5:20, 10:30] = flags[20:25, 10:15] = flags[30:40, 70:80] = True
    add("set/a.png", "set/a.b.json", coco(segmentation=encode_mask(PixelMask(flags), (40, 80)), bbox=[10, 5, 70, 35]))
    [[sample]] = read(convert(data="set", format=key, out="new"), task="segment").splits.values()
    assert (sample.objects.masks[0].over(Window(0, 0, 80, 40)) != flags).sum() <= (2 if key == "yolo" else 0)
    assert ("masks become polygons" in capsys.readouterr().err) == (key not in ("coco", "cvat"))


def test_what_a_format_cannot_hold_is_counted(capsys):
    content = json.loads(coco(segmentation=[[30, 10, 50, 10, 50, 30]], keypoints=[40, 20, 2]))
    content["annotations"][1]["iscrowd"] = 1
    add("set/a.png", "set/labels.json", json.dumps(content))
    convert(data="set", format="voc", out="new", verbose=False)
    printed = capsys.readouterr().err
    for loss in (
        "ignore are left out (1 label)",
        "keypoints are left out (1 label)",
        "upright boxes (1 label)",
        "(1 class)",
    ):
        assert loss in printed


@pytest.mark.parametrize("key", TASKS)
def test_namesakes_and_photos_that_were_labelled_on_their_side(key):
    (exif := Image.Exif())[274] = 6
    Image.new("RGB", (80, 40), "red").save(turned := io.BytesIO(), "JPEG", exif=exif)
    write("turned/a.jpg", turned.getvalue())
    write("turned/labels.json", coco(file_name="a.jpg"))
    for number, name in enumerate(("a.png", "A.tif")):
        write(f"{number}/labels.json", coco(file_name=name))
        Image.new("RGB", (80, 40), number).save(f"{number}/{name}")
    [samples] = read(convert(data="turned,0,1", format=key, out="new")).splits.values()
    assert [(sample.read().shape, len(sample.objects)) for sample in samples] == [((40, 80), 2)] * 3
    [samples] = read("turned,new").splits.values()
    assert len(samples) == 3


def test_four_corners_that_are_no_rectangle_stay_as_they_were_drawn():
    add("set/images/a.png", "set/labelTxt/a.txt", "10 10 50 12 46 30 8 25 ship 0")
    [[sample]] = read(convert(data="set", format="cvat", out="new")).splits.values()
    assert sample.objects.polygons[0][0].ravel().tolist() == [10, 10, 50, 12, 46, 30, 8, 25]


def test_a_failure_leaves_no_folder():
    dataset = replace(random_dataset(0, "detect", ["all"]), names=("a\x01", *NAMES[1:]))
    with pytest.raises(LookonceError, match="CVAT cannot hold one of the names"):
        write_dataset(dataset, writer_named("cvat"), Path("set"))
    assert [path.name for path in Path().iterdir()] == ["source"]
