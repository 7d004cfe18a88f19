"""COCO datasets."""

import json

import pytest
from made_datasets import (
    BOXES,
    add,
    coco,
    read,
    write,
)

from lookonce import LookonceError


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


def test_cvats_brush_masks_are_objects_and_cocos_crowds_are_not():
    content = json.loads(coco(iscrowd=1, area=400))
    for annotation, start in zip(content["annotations"], (30 * 40 + 10, 60 * 40), strict=True):
        counts = [start, *[20] * 39]
        annotation["segmentation"] = {"size": [40, 80], "counts": [*counts, 40 * 80 - sum(counts)]}
    content["annotations"][0]["attributes"] = {"occluded": False}
    add("set/images/default/a.png", "set/annotations/instances_default.json", json.dumps(content))
    trained = read(task="segment").splits["all"][0].objects.for_training(["masks"])
    assert (trained.boxes.tolist(), trained.masks[0].pixels().sum()) == (BOXES[:1], 400)
