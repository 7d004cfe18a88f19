"""Axis-aligned (upright) boxes, as N × 4 arrays of x1, y1, x2, y2.

Coordinates are continuous: an image spans (0, 0) to (width, height), and its first pixel's centre is (0.5, 0.5).
"""

import numpy as np

from lookonce.geometry.types import Array, Shape


def to_centre_size(boxes: Array) -> Array:
    """Convert x1, y1, x2, y2 to centre x, centre y, width, height."""
    return np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], axis=1)


def to_corners(boxes: Array) -> Array:
    """Convert centre x, centre y, width, height to x1, y1, x2, y2."""
    return np.concatenate([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2], axis=1)


def to_corner_size(boxes: Array) -> Array:
    """Convert x1, y1, x2, y2 to COCO's x1, y1, width, height."""
    return np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)


def to_fractions(boxes: Array, shape: Shape) -> Array:
    """Divide N × 4 boxes, in any of these forms, by the width and height of an image."""
    return boxes / np.array(shape[::-1] * 2, boxes.dtype)


def area(boxes: Array) -> Array:
    """Return the N areas."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def clip(boxes: Array, shape: Shape) -> Array:
    """Clip boxes to an image of this height and width."""
    return np.minimum(np.maximum(boxes, 0), np.array(shape[::-1] * 2, boxes.dtype))


def intersection(first: Array, second: Array) -> Array:
    """Return the N × M areas that each box of `first` shares with each of `second`."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: Array, second: Array) -> Array:
    """Return the N × M intersections over union."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second) - shared, 1e-12)
