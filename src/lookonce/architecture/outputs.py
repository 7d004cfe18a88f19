"""The decoded output of an exported model, written once for torch's tensors and for the values of an ONNX graph.

It is batch × (4 + classes + extras) × points: centre x, centre y, width and height in the input's pixels, the classes'
probabilities, and then mask coefficients, keypoints or an angle.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from lookonce.architecture.rows import Row


class Operations(Protocol):
    """What the two kinds of value do not do alike."""

    def column(self, count: int, /) -> Any:
        """count × 1: the numbers from 0."""

    def cat(self, parts: Sequence[Any], axis: int, /) -> Any: ...
    def fold(self, value: Any, /, *shape: int) -> Any:
        """Reshape all but the first axis."""


def dense_name(index: int) -> str:
    """In an exported graph, of the value at this place among the distinct ones of `Plan.dense_outputs`."""
    return f"dense{index}"


def points_of(operations: Operations, planes: Any, strides: Sequence[int]) -> Any:
    """1 × 3 × points, as `grid_points` gives them, for an input whose size is not known beforehand."""
    levels = []
    for stride in strides:
        cells = planes[:1, :1, ::stride, ::stride] * 0.0 + float(stride)
        level = operations.cat([cells.cumsum(3) - stride / 2, cells.cumsum(2) - stride / 2, cells], 1)
        levels.append(operations.fold(level, 3, -1))
    return operations.cat(levels, 2)


def decoded(operations: Operations, head: Row, points: Any, boxes: Any, classes: Any, extras: Any) -> Any:
    """From logits of batch × channels × points."""
    cat, fold, bins = operations.cat, operations.fold, head.settings["bins"]
    chances = fold(boxes, 4, bins, -1).permute(0, 1, 3, 2).softmax(3)
    places, strides = points[:, :2], points[:, 2:]
    distances = fold(chances @ operations.column(bins), 4, -1) * strides
    offsets, sides = (distances[:, 2:] - distances[:, :2]) * 0.5, distances[:, 2:] + distances[:, :2]
    if head.block == "OBB":
        extras = (extras.sigmoid() - 0.25) * math.pi
        x, y, cosine, sine = offsets[:, :1], offsets[:, 1:], extras.cos(), extras.sin()
        offsets = cat([x * cosine - y * sine, x * sine + y * cosine], 1)
    elif head.block == "Pose":
        values, dimensions = head.settings["extras"], head.settings["dimensions"]
        raw = fold(extras, values // dimensions, dimensions, -1)
        located = (raw[:, :, :2] * 2.0 - 0.5) * fold(strides, 1, 1, -1) + fold(places, 1, 2, -1)
        extras = fold(cat([located, raw[:, :, 2:].sigmoid()], 2) if dimensions == 3 else located, values, -1)
    return cat([offsets + places, sides, classes.sigmoid(), *([] if extras is None else [extras])], 1)
