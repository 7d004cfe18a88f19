"""From a head's logits to boxes, for only the points that pass the threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce.geometry.rotated import axes
from lookonce.geometry.types import Array

MAX_CANDIDATES = 30_000  # the best so many go into NMS


@dataclass(frozen=True)
class Candidates:
    """The points of one image at which some class scores above the threshold. A classifier has one point."""

    boxes: Array  # N × 4: x1, y1, x2, y2 in the input's pixels; of a rotated box, before it is turned about its centre
    scores: Array  # N × classes
    extras: Array | None = None  # N × mask coefficients, N × keypoints × 2 or 3 in pixels, or N × 1 radians
    prototypes: Array | None = None  # rows × columns × coefficients


@dataclass(frozen=True)
class Selection:
    """Which candidates become objects."""

    threshold: float
    overlap: float
    limit: int
    classes: tuple[int, ...] | None
    across_classes: bool  # whether boxes of different classes suppress each other
    every_class: bool  # whether a point may give an object for each class above the threshold, as in validation
    class_thresholds: tuple[float, ...] | None = None  # where they differ; `threshold` is then the lowest


def logit(probability: float) -> float:
    return math.log(max(probability, 1e-30)) - math.log(max(1 - probability, 1e-30))


def sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def grid_points(shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Every cell of an input of this height and width, level by level and row by row: x, y in pixels, and stride."""
    cells = ((np.mgrid[: shape[0] // stride, : shape[1] // stride], stride) for stride in strides)
    return np.concatenate([cell_points(rows.ravel(), columns.ravel(), stride) for (rows, columns), stride in cells])


def cell_points(rows: Array, columns: Array, stride: int) -> Array:
    return np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))], axis=1, dtype=np.float32) * stride


@dataclass(frozen=True)
class Decoder:
    """What a head's outputs mean."""

    head: str
    strides: Sequence[int]
    dimensions: int = 0  # of a keypoint

    def at_points(self, points: Array, boxes: Array, classes: Array, extras: Array | None = None) -> Candidates:
        """For N rows of `grid_points`: their N × (4 · bins) box logits, class logits and extra outputs."""
        bins = boxes.shape[1] // 4
        cells = np.einsum("nsb,b->ns", softmax(boxes.reshape(len(points), 4, bins)), np.arange(bins, dtype=np.float32))
        distances, centres = cells * points[:, 2:], points[:, :2]
        if extras is not None and self.head == "OBB":
            extras = (sigmoid(extras) - 0.25) * np.float32(math.pi)
            offsets = (distances[:, 2:] - distances[:, :2]) / 2
            centres = centres + (offsets[:, None] @ axes(extras[:, 0]))[:, 0] - offsets
        elif extras is not None and self.head == "Pose":
            raw = extras.reshape(len(points), extras.shape[1] // self.dimensions, self.dimensions)
            places = (2 * raw[..., :2] - 0.5) * points[:, None, 2:] + points[:, None, :2]
            extras = np.concatenate([places, sigmoid(raw[..., 2:])], axis=2)
        corners = np.concatenate([centres - distances[:, :2], centres + distances[:, 2:]], axis=1)
        return Candidates(corners, sigmoid(classes), extras)

    def of_whole_image(self, logits: Array) -> Candidates:
        return Candidates(np.zeros((1, 4), np.float32), softmax(logits.reshape(1, -1)))
