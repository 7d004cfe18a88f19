"""From the head's logits to boxes, for only the points that pass the threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce.geometry.types import Array


@dataclass(frozen=True)
class Candidates:
    """The points of one image at which some class scores above the threshold."""

    boxes: Array  # N × 4: x1, y1, x2, y2 in the input's pixels
    scores: Array  # N × classes


def logit(probability: float) -> float:
    return math.log(max(probability, 1e-30)) - math.log(max(1 - probability, 1e-30))


def grid_points(shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Every cell of an input of this height and width, level by level and row by row: x, y in pixels, and stride."""
    levels = []
    for stride in strides:
        rows, columns = np.mgrid[: shape[0] // stride, : shape[1] // stride].reshape(2, -1)
        levels.append(np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))], axis=1) * stride)
    return np.concatenate(levels).astype(np.float32)


def decode(points: Array, box_logits: Array, class_logits: Array) -> Candidates:
    """For N points: rows of `grid_points`, N × (4 · bins) logits, and N × classes logits."""
    sides = box_logits.reshape(len(points), 4, box_logits.shape[1] // 4)
    weights = np.exp(sides - sides.max(axis=2, keepdims=True))
    cells = np.einsum("nsb,b->ns", weights, np.arange(sides.shape[2], dtype=np.float32)) / weights.sum(axis=2)
    distances, centres = cells * points[:, 2:], points[:, :2]
    boxes = np.concatenate([centres - distances[:, :2], centres + distances[:, 2:]], axis=1)
    return Candidates(boxes, 1 / (1 + np.exp(-np.maximum(class_logits, -80))))


def from_levels(outputs: Sequence[Array], strides: Sequence[int], threshold: float) -> Candidates:
    """`outputs` are the graph's: by level, box and then class logits, each 1 × rows × columns × channels."""
    points, box_logits, class_logits = [], [], []
    for boxes, classes, stride in zip(outputs[::2], outputs[1::2], strides, strict=True):
        passing = np.flatnonzero(classes > logit(threshold)) // classes.shape[3]
        rows, columns = np.divmod(passing[np.diff(passing, prepend=-1) > 0], classes.shape[2])
        points.append(np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))], axis=1) * stride)
        box_logits.append(boxes[0, rows, columns])
        class_logits.append(classes[0, rows, columns])
    return decode(np.concatenate(points, dtype=np.float32), np.concatenate(box_logits), np.concatenate(class_logits))
