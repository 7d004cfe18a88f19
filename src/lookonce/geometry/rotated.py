"""Rotated boxes, as N × 5 arrays of centre x, centre y, width, height, and radians clockwise on screen."""

import math
from typing import Any

import cv2
import numpy as np

from lookonce.geometry.boxes import intersection as upright_intersection
from lookonce.geometry.types import Array

CORNER_SIGNS = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)], np.float32) / 2


def axes(angles: Array) -> Array:
    """Return N × 2 × 2 unit vectors: the directions of each box's width and height."""
    cosine, sine = np.cos(angles), np.sin(angles)
    return np.stack([cosine, sine, -sine, cosine], axis=1).reshape(-1, 2, 2)


def corners(boxes: Array) -> Array:
    """Return the N × 4 × 2 corners, in order around each box."""
    return boxes[:, None, :2] + (CORNER_SIGNS * boxes[:, None, 2:4]) @ axes(boxes[:, 4])


def upright_boxes(boxes: Array) -> Array:
    """Return the axis-aligned box (x1, y1, x2, y2) around each."""
    points = corners(boxes)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


def min_area_rectangle(points: Array) -> tuple[float, ...]:
    """Return the smallest rotated box around P × 2 points, in the form that `regular` gives."""
    (x, y), (width, height), degrees = cv2.minAreaRect(points.astype(np.float32))
    return regular(x, y, width, height, math.radians(degrees))


def from_corners(points: Array) -> tuple[float, ...]:
    """Describe a rectangle's 4 × 2 corners, in order around it, by the box with the least angle, within ±π/4."""
    along, across = points[1] - points[0], points[3] - points[0]
    width, height, angle = math.hypot(*along), math.hypot(*across), math.atan2(along[1], along[0])
    turns = round(angle / (math.pi / 2))
    sides = (height, width) if turns % 2 else (width, height)
    return *points.mean(axis=0).tolist(), *sides, angle - turns * math.pi / 2


def regular(x: float, y: float, width: float, height: float, angle: float) -> tuple[float, ...]:
    """Describe the same box with its long side as the width, and an angle in [-π/4, 3π/4)."""
    if height > width:
        angle += math.pi / 2
    return x, y, max(width, height), min(width, height), (angle + math.pi / 4) % math.pi - math.pi / 4


def intersection(first: Array, second: Array) -> Array:
    """Return the N × M areas that each box of `first` shares with each of `second`."""
    first, second = first.astype(np.float64), second.astype(np.float64)
    shared = upright_intersection(upright_boxes(first), upright_boxes(second))
    rows, columns = np.nonzero(shared)
    shared[rows, columns] = paired_intersection(first[rows], second[columns])
    return shared


def paired_intersection(first: Array, second: Array) -> Array:
    """Return the N areas that the boxes of `first` and `second` share, row by row."""
    return shared_area(np, first[:, :, None], second[:, :, None])[:, 0, 0]


def shared_area(ops: Any, first: Any, second: Any, tolerance: float = 1e-6) -> Any:
    """Compute the areas that rotated boxes share in pairs: batch × 1 × N, from batch × 5 × N, or × 1 to broadcast.

    `ops` has `cos`, `sin`, `minimum`, `maximum` and `where`, as NumPy and an ONNX graph do. An edge that rises by less
    than `tolerance` counts as level.

    In the second box's frame, this is the area under each edge of the first, with x and y clamped to the second. Unlike
    clipping polygons, that has no special cases where edges or corners coincide.
    """
    x, y, width, height, angle = (first[:, index : index + 1] for index in range(5))
    frame_x, frame_y, frame_width, frame_height, frame_angle = (second[:, index : index + 1] for index in range(5))
    reach_x, reach_y = frame_width * 0.5, frame_height * 0.5

    def clamped(value: Any, reach: Any) -> Any:
        return ops.minimum(ops.maximum(value, -reach), reach)

    def turned(right: Any, down: Any, radians: Any) -> tuple[Any, Any]:
        cosine, sine = ops.cos(radians), ops.sin(radians)
        return right * cosine - down * sine, right * sine + down * cosine

    def corners_in_frame(signs: Array) -> tuple[Any, Any]:
        right, down = turned(width * signs[None, :, :1], height * signs[None, :, 1:], angle - frame_angle)
        return centre_x + right, centre_y + down

    centre_x, centre_y = turned(x - frame_x, y - frame_y, -frame_angle)
    x1, y1 = corners_in_frame(CORNER_SIGNS)
    x2, y2 = corners_in_frame(np.roll(CORNER_SIGNS, -1, axis=0))
    left, right = clamped(x1, reach_x), clamped(x2, reach_x)
    run = ops.where(abs(x2 - x1) < 1e-9, 1.0, x2 - x1)
    ends = [y1 + (y2 - y1) * ops.minimum(ops.maximum((end - x1) / run, 0.0), 1.0) for end in (left, right)]
    low, high = ops.minimum(*ends), ops.maximum(*ends)
    floor, ceiling = clamped(low, reach_y), clamped(high, reach_y)
    # Along an edge, y is clamped at the lower limit, then free, then clamped at the upper one.
    integral = (floor - low) * floor + (ceiling - floor) * (ceiling + floor) * 0.5 + (high - ceiling) * ceiling
    mean_height = ops.where(high - low > tolerance, integral / ops.maximum(high - low, tolerance), floor)
    areas = (right - left) * mean_height
    return abs(areas[:, :1] + areas[:, 1:2] + areas[:, 2:3] + areas[:, 3:])


def area(boxes: Array) -> Array:
    """Return the N areas."""
    return boxes[:, 2].astype(np.float64) * boxes[:, 3]
