"""Datasets of class folders."""

import pytest
from made_datasets import add, read, training_data

from lookonce import LookonceError
from lookonce.evaluation.classes import same_classes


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
    with pytest.raises(LookonceError, match=f"folders named {named} are"):
        training_data(task="classify")
    with pytest.raises(LookonceError):
        read(task=None)


@pytest.mark.parametrize("names", [("mask", "no_mask"), ("invalid", "valid"), ("0", "180", "270", "90")])
def test_class_folders_are_sorted_as_text(names):
    for name in names:
        add(f"set/{name}/a.png")
    assert read(task=None).names == names


def test_classes_that_differ_only_in_case_or_sign_match_by_their_exact_names():
    assert same_classes(["90", "-90", "a", "A"], ["-90", "90", "A", "a"]).tolist() == [1, 0, 3, 2]
