"""DOTA datasets."""

import math

import numpy as np
from made_datasets import BOXES, add, assert_refused, dota, read, training_data, write


def test_rotated_boxes_are_kept():
    add("set/images/a.png", "set/labelTxt/a.txt", "10 10 14 6 34 26 30 30 small car 1")
    dataset = read(task="obb")
    assert dataset.names == ("small car",)
    np.testing.assert_allclose(
        dataset.splits["all"][0].objects.rotated, [[22, 18, 800**0.5, 32**0.5, math.pi / 4]], atol=1e-3
    )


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
