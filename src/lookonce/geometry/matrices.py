"""3 × 3 matrices, which act on continuous (x, y, 1) columns."""

import numpy as np

from lookonce.geometry.types import Array


def shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def stretch(x: float, y: float) -> Array:
    return np.diag([x, y, 1.0])


def between_pixels(matrix: Array) -> Array:
    """The same movement for OpenCV, which puts a pixel's centre at whole numbers."""
    return shift(-0.5, -0.5) @ matrix @ shift(0.5, 0.5)


def keeps_upright(matrix: Array) -> bool:
    return not matrix[[0, 1, 2, 2], [1, 0, 0, 1]].any()


def move_points(points: Array, matrix: Array) -> Array:
    """Of any shape ending in 2."""
    moved = points[..., :1] * matrix[:, 0] + points[..., 1:] * matrix[:, 1] + matrix[:, 2]
    return moved[..., :2] / np.maximum(moved[..., 2:], 1e-3)


def box_corners(boxes: Array) -> Array:
    """N × 4 × 2."""
    return boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def move_boxes(boxes: Array, matrix: Array) -> Array:
    """The upright boxes around the moved corners."""
    corners = move_points(box_corners(boxes), matrix)
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
