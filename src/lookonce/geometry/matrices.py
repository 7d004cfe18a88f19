"""3 × 3 matrices, which act on continuous (x, y, 1) columns."""

import numpy as np

from lookonce.geometry.types import Array


def shift(x: float, y: float) -> Array:
    """Return the matrix of a translation."""
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def stretch(x: float, y: float) -> Array:
    """Return the matrix that scales x and y about the origin."""
    return np.diag([x, y, 1.0])


def between_pixels(matrix: Array) -> Array:
    """Convert a matrix for OpenCV, which puts a pixel's centre at whole numbers."""
    return shift(-0.5, -0.5) @ matrix @ shift(0.5, 0.5)


def keeps_upright(matrix: Array) -> bool:
    """Say whether a matrix keeps boxes axis-aligned: it has no rotation, shear or perspective."""
    return not matrix[[0, 1, 2, 2], [1, 0, 0, 1]].any()


def move_points(points: Array, matrix: Array) -> Array:
    """Transform points, of any shape that ends in 2."""
    moved = points[..., :1] * matrix[:, 0] + points[..., 1:] * matrix[:, 1] + matrix[:, 2]
    return moved[..., :2] / np.maximum(moved[..., 2:], 1e-3)


def box_corners(boxes: Array) -> Array:
    """Return the N × 4 × 2 corners of boxes (x1, y1, x2, y2), clockwise from the top left."""
    return boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def move_boxes(boxes: Array, matrix: Array) -> Array:
    """Transform boxes (x1, y1, x2, y2), and return the axis-aligned boxes around their corners."""
    corners = move_points(box_corners(boxes), matrix)
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
