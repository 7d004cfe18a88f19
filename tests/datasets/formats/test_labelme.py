"""LabelMe datasets."""

import json

import numpy as np
from made_datasets import (
    BOXES,
    add,
    coco,
    labelme,
    read,
)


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
