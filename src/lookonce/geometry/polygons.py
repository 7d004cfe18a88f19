"""The lines and polygons that users give, as flat x1, y1, x2, y2 and so on."""

from collections.abc import Sequence

import cv2
import numpy as np

from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.types import Array, Shape

_LARGEST_FRACTION = 1.5  # a shape may reach over the edge
_THINNEST = 2  # pixels


def in_pixels(points: Sequence[float], given_for: Shape, shape: Shape) -> Array:
    """Return P × 2 pixels of an image of `shape`. `points` are for `given_for` or, if all are small, fractions."""
    unit = (1, 1) if max(points) <= _LARGEST_FRACTION else given_for
    return np.reshape(points, (-1, 2)) * np.divide(shape, unit)[::-1]


def why_misplaced(subject: str, points: Array, shape: Shape) -> str | None:
    """Say so if a line or polygon of P × 2 pixels misses an image, as when it is in other units or for another size."""
    within = np.ptp(points.clip(0, shape[::-1]), axis=0)
    is_outside = (points.max(axis=0) < 0).any() or (points.min(axis=0) > shape[::-1]).any()
    if not is_outside and (within.max() if len(points) == 2 else within.min()) >= _THINNEST:
        return None
    return (
        f"{subject} lies outside the {shape[1]}×{shape[0]} image, or is only a sliver of it. "
        "Give all its numbers in that image's pixels, or all as fractions."
    )


def depths(polygon: Array, boxes: Array) -> Array:
    """Return how far the centre of each box lies inside a P × 2 polygon: 0 on its edge, and negative outside."""
    corners = polygon.astype(np.float32)
    return np.array([cv2.pointPolygonTest(corners, centre, True) for centre in to_centre_size(boxes)[:, :2].tolist()])


def holds_centres(polygon: Array, boxes: Array) -> Array:
    """Flag the boxes whose centre is in a P × 2 polygon, or on its edge."""
    return depths(polygon, boxes) >= 0
