"""What the tests of exports share: a saved model, an image, and a comparison of results."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from support import tiny_model, with_random_statistics

from lookonce import YOLO
from lookonce.checkpoints.storage import save_weights
from lookonce.export.comparison import drawn_image

IMAGE = drawn_image((80, 120))


def saved(task, **kind):
    weights = with_random_statistics(tiny_model(task, **kind).weights)
    for node in weights.graph.head.class_outputs:
        weights.tensors[f"{node.name}.weight"] *= 5  # so that rounding does not reorder the scores
    save_weights(replace(weights, image_size=96, names=("circle", "triangle", "square", "star")), Path("m.safetensors"))
    return YOLO("m.safetensors")


def numbers(result):
    parts = [part.data.numpy() for part in (result.boxes, result.obb, result.keypoints, result.probs) if part]
    return parts + ([result.masks.data.numpy().sum(axis=(1, 2)) / 100] if result.masks else [])


def assert_alike(first, second, tolerance=0.03):
    assert len(first) == len(second) > 0
    for one, other in zip(numbers(first), numbers(second), strict=True):
        np.testing.assert_allclose(one, other, atol=tolerance)
