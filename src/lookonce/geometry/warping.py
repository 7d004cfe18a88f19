"""Moving pixels and objects by one 3 × 3 matrix, which acts on continuous (x, y, 1) columns."""

import cv2
import numpy as np

from lookonce.geometry.boxes import area, clip
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array, Shape

_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]
_SMALLEST_SIDE = 2
# The share of its box that an object must keep in view. An outline gives a tight box of even a small part.
_KEPT_OF_BOX, _KEPT_OF_OUTLINE = 0.1, 0.01


def shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def stretch(x: float, y: float) -> Array:
    return np.diag([x, y, 1.0])


def move_points(points: Array, matrix: Array) -> Array:
    """Of any shape ending in 2."""
    moved = points[..., :1] * matrix[:, 0] + points[..., 1:] * matrix[:, 1] + matrix[:, 2]
    return moved[..., :2] / np.maximum(moved[..., 2:], 1e-3)


def move_boxes(boxes: Array, matrix: Array) -> Array:
    """The upright boxes around the moved corners."""
    corners = move_points(boxes[:, _CORNERS].reshape(-1, 4, 2), matrix)
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def paint(canvas: Array, image: Array, matrix: Array) -> None:
    """Warp the image straight onto the part of the canvas that it covers."""
    covered = clip(move_boxes(np.array([[0, 0, image.shape[1], image.shape[0]]], float), matrix), canvas.shape[:2])
    left, top, right, bottom = np.rint(covered[0]).astype(int)
    if right <= left or bottom <= top:
        return
    # OpenCV puts a pixel's centre at whole numbers.
    local = shift(-left - 0.5, -top - 0.5) @ matrix @ shift(0.5, 0.5)
    size, upright = (right - left, bottom - top), not local[[0, 1, 2, 2], [1, 0, 0, 1]].any()
    if upright:
        canvas[top:bottom, left:right] = cv2.warpAffine(image, local[:2], size, borderMode=cv2.BORDER_REPLICATE)
    else:  # the corners of the covered part belong to its neighbours
        part = canvas[top:bottom, left:right].copy()
        canvas[top:bottom, left:right] = cv2.warpPerspective(
            image, local, size, part, borderMode=cv2.BORDER_TRANSPARENT
        )


def move_objects(objects: Instances, matrix: Array, shape: Shape) -> Instances:
    """The boxes of the objects that stay in view on a canvas of this shape."""
    whole = move_boxes(objects.boxes, matrix)
    boxes, needed = clip(whole, shape), np.full(len(whole), _KEPT_OF_BOX)
    if objects.polygons is not None:
        turned = matrix[[0, 1, 2, 2], [1, 0, 0, 1]].any()
        for index in np.flatnonzero((turned | (boxes != whole).any(axis=1)) & (area(boxes) > 0)):
            if outlines := objects.polygons[index]:
                boxes[index] = _visible_box(move_points(np.concatenate(outlines), matrix), shape)
                needed[index] = _KEPT_OF_OUTLINE
    sides, whole_sides = boxes[:, 2:] - boxes[:, :2], whole[:, 2:] - whole[:, :2]
    # An object that is tiny, and not merely cut, stays: dropping it would teach that it is background.
    large_enough = (sides > np.minimum(_SMALLEST_SIDE, 0.9 * whole_sides)).all(axis=1)
    kept = large_enough & (area(boxes) > needed * area(whole))
    return Instances(boxes[kept], objects.classes[kept])


def _visible_box(points: Array, shape: Shape) -> Array:
    view = np.array([0, 0, shape[1], shape[0]], np.float32)[_CORNERS].reshape(4, 2)
    shared, outline = cv2.intersectConvexConvex(cv2.convexHull(points.astype(np.float32)), view)
    if shared <= 0 or outline is None:
        return np.zeros(4)
    return np.concatenate([outline.reshape(-1, 2).min(axis=0), outline.reshape(-1, 2).max(axis=0)])
