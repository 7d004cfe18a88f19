"""The lines and polygons that users give, as flat x1, y1, x2, y2 and so on."""

from collections.abc import Sequence

import cv2
import numpy as np

from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.types import Array, Shape


def in_pixels(points: Sequence[float], given_for: Shape, shape: Shape) -> Array:
    """Return P × 2 pixels of an image of `shape`. `points` are for `given_for` or, if none is above 1, fractions."""
    unit = (1, 1) if max(points) <= 1 else given_for
    return np.reshape(points, (-1, 2)) * np.divide(shape, unit)[::-1]


def depths(polygon: Array, boxes: Array) -> Array:
    """Return how far the centre of each box lies inside a P × 2 polygon: 0 on its edge, and negative outside."""
    corners = polygon.astype(np.float32)
    return np.array([cv2.pointPolygonTest(corners, centre, True) for centre in to_centre_size(boxes)[:, :2].tolist()])


def holds_centres(polygon: Array, boxes: Array) -> Array:
    """Flag the boxes whose centre is in a P × 2 polygon, or on its edge."""
    return depths(polygon, boxes) >= 0
