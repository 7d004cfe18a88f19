"""The checks that every format shares."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_datasets import (
    ROWS,
    SETTINGS,
    add,
    assert_refused,
    coco,
    labelme,
    lay_out,
    read,
    training_data,
    voc,
    write,
)
from PIL import Image

from lookonce import LookonceError
from lookonce.cli.check import check
from lookonce.evaluation.classes import same_classes
from lookonce.options.modes import CheckOptions


def test_all_errors_come_at_once():
    lay_out()
    write("set/labels/train/0.txt", "7 0.5 0.5 0.1 0.1\n0 40 20 10 10")
    write("set/labels/train/1.txt", b"\xff" + ROWS.encode())
    write("set/images/val/0.png", "not an image")
    add("set/images/val/1.jpg")
    with pytest.raises(LookonceError, match="5 errors"):
        read()


def test_missing_labels(capsys):
    lay_out()
    write("set/labels/train/0.txt", "")
    os.remove("set/labels/train/1.txt")
    assert [len(sample.objects) for sample in read().splits["train"]] == [0, 0, 2, 2, 2]
    assert "1 of the 5 images have no label file" in capsys.readouterr().err
    os.remove("set/labels/train/2.txt")
    with pytest.raises(LookonceError, match=r"2 of the 5 images[\s\S]*backgrounds=True"):
        read()
    assert len(read(backgrounds=True).splits["train"]) == 5
    shutil.rmtree("set/labels/train")
    with pytest.raises(LookonceError, match="no labels were found"):
        read(backgrounds=True)


@pytest.mark.parametrize(
    "name", ["IMG_7.png.txt", "img_7.txt", "IMG_7_png.rf.0a1b.txt", "IMG 007.txt", "old/IMG_7.txt"]
)
def test_label_under_another_name_is_an_error(name):
    lay_out()
    add("set/images/train/IMG_7.png", f"set/labels/train/{name}")
    with pytest.raises(LookonceError, match="similar name"):
        read()
    assert len(read(backgrounds=True).splits["train"]) == 6


def test_warnings_do_not_stop(capsys):
    lay_out(settings=SETTINGS + "test: images/val\n")
    write("set/labels/train/gone.txt", ROWS)
    read()
    said = capsys.readouterr().err
    assert "val and test share images" in said
    assert "gone.txt" in said


@pytest.mark.parametrize(
    ("task", "needs"),
    [("segment", "polygons"), ("pose", "keypoints"), ("obb", "rotated"), ("classify", "class folders")],
)
def test_boxes_cannot_serve_other_tasks(task, needs):
    lay_out()
    with pytest.raises(LookonceError, match=f"plain boxes, but the {task} task needs {needs}"):
        read(task=task)


def test_classes_that_are_scored_but_never_trained_are_all_named(capsys):
    names = [f"kind{letter}" for letter in "abcdefghijkl"]
    write("set/data.yaml", SETTINGS.replace("cat, dog", ", ".join(names)))
    rows = [f"{number} 0.5 0.5 0.2 0.2\n" for number in range(len(names))]
    add("set/images/train/0.png", "set/labels/train/0.txt", rows[0])
    add("set/images/val/0.png", "set/labels/val/0.txt", "".join(rows))
    untrained = ", ".join(names[1:])
    assert check(CheckOptions(data="set")) == 0
    assert untrained in capsys.readouterr().out
    training_data()
    assert untrained in capsys.readouterr().err

    write("set/labels/val/0.txt", "".join(rows[1:]))
    assert check(CheckOptions(data="set")) == 1
    with pytest.raises(LookonceError, match=untrained):
        training_data()
    assert training_data(single_cls=True).names == ("item",)


def test_validation_images_are_never_trained_on():
    def paths(samples):
        return {os.path.realpath(sample.path) for sample in samples}

    lay_out()
    for train, val, total in (("images/train", "./images/train/", 5), ("images", "images/val", 10)):
        write("set/data.yaml", f"train: {train}\nval: {val}\nnames: [cat, dog]")
        for number in range(5):  # unlike each other, so that they can be held out one by one
            noise = np.random.default_rng(number).integers(0, 256, (40, 80, 3), np.uint8)
            Image.fromarray(noise).save(f"set/images/train/{number}.png")
        data = training_data()
        assert not paths(data.train) & paths(data.val)
        assert len(data.train) + len(data.val) == total
    write("set/data.yaml", "train: images/train\nval: images\nnames: [cat, dog]")
    assert_refused("every training image is also in val")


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


def test_composed_and_decomposed_accents_are_one_class():
    composed, decomposed = "M\u00f6we", "Mo\u0308we"
    add("set/a.png", "set/a.xml", voc().replace("cat", composed).replace("dog", decomposed))
    assert read().names == (composed,)
    assert same_classes([composed], [decomposed]).tolist() == [0]
