"""Warping an image and its objects by one 3 × 3 matrix."""

from dataclasses import replace

import cv2
import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import area, clip
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.matrices import between_pixels, keeps_upright, move_boxes, move_points, shift
from lookonce.geometry.types import Array, Shape

_SMALLEST_SIDE = 2
# The share of its box that an object must keep in view. An outline gives a tight box of even a small part.
_KEPT_OF_BOX, _KEPT_OF_OUTLINE = 0.1, 0.01


def paint(canvas: Array, image: Array, matrix: Array) -> None:
    """Warp the image straight onto the part of the canvas that it covers."""
    covered = clip(move_boxes(np.array([[0, 0, image.shape[1], image.shape[0]]], float), matrix), canvas.shape[:2])
    left, top, right, bottom = np.rint(covered[0]).astype(int)
    if right <= left or bottom <= top:
        return
    local = between_pixels(shift(-left, -top) @ matrix)
    size = right - left, bottom - top
    if keeps_upright(local):
        canvas[top:bottom, left:right] = cv2.warpAffine(image, local[:2], size, borderMode=cv2.BORDER_REPLICATE)
    else:  # the corners of the covered part belong to its neighbours
        part = canvas[top:bottom, left:right].copy()
        canvas[top:bottom, left:right] = cv2.warpPerspective(
            image, local, size, part, borderMode=cv2.BORDER_TRANSPARENT
        )


def transform_objects(objects: Instances, matrix: Array, shape: Shape) -> Instances:
    """Transform every object, whole. Only masks are clipped to the canvas of `shape`. Polygons are dropped."""
    masks, keypoints, rotated_boxes = objects.masks, objects.keypoints, objects.rotated
    if masks is not None:
        masks = object_column([mask.moved(matrix, shape) for mask in masks])
    if keypoints is not None:
        keypoints = np.concatenate([move_points(keypoints[..., :2], matrix), keypoints[..., 2:]], axis=2)
    if rotated_boxes is not None:
        corners = move_points(rotated.corners(rotated_boxes), matrix)
        rotated_boxes = np.reshape([rotated.min_area_rectangle(points) for points in corners], (-1, 5))
    boxes = move_boxes(objects.boxes, matrix)
    return replace(
        objects, boxes=boxes, masks=masks, keypoints=keypoints, rotated=rotated_boxes, polygons=None, areas=None
    )


def move_objects(objects: Instances, matrix: Array, shape: Shape) -> Instances:
    """Transform objects, clip them to a canvas of `shape`, and drop those that are mostly out of view.

    Polygons only serve to tighten the boxes.
    """
    objects = objects[area(clip(move_boxes(objects.boxes, matrix), shape)) > 0]
    moved = transform_objects(objects, matrix, shape)
    whole, masks = moved.boxes, moved.masks
    boxes = clip(whole, shape)
    needed = np.full(len(whole), _KEPT_OF_BOX)
    for index in np.flatnonzero((boxes != whole).any(axis=1) | (not keeps_upright(matrix))):
        if objects.polygons is not None and (outlines := objects.polygons[index]):
            parts = [visible_part(move_points(outline, matrix), shape) for outline in outlines]
            points = np.concatenate(parts)
            boxes[index] = [*points.min(axis=0), *points.max(axis=0)] if len(points) else 0
            needed[index] = _KEPT_OF_OUTLINE
        elif masks is not None:
            boxes[index] = masks[index].window
            needed[index] = _KEPT_OF_OUTLINE
    sides, whole_sides = boxes[:, 2:] - boxes[:, :2], whole[:, 2:] - whole[:, :2]
    # An object that is tiny, and not merely cut, stays: dropping it would teach that it is background.
    large_enough = (sides > np.minimum(_SMALLEST_SIDE, 0.9 * whole_sides)).all(axis=1)
    kept = large_enough & (area(boxes) > needed * area(whole))

    moved = replace(moved, boxes=boxes)
    if moved.keypoints is not None:
        points = moved.keypoints[..., :2]
        moved.keypoints[..., 2] *= ((points >= 0) & (points <= shape[::-1])).all(axis=2)
    if moved.rotated is not None:
        cut = np.reshape([_visible_rectangle(box, shape) for box in moved.rotated], (-1, 6))
        moved = replace(moved, rotated=cut[:, :5])
        kept &= cut[:, 5] > _KEPT_OF_BOX
    return moved[kept]


def visible_part(outline: Array, shape: Shape) -> Array:
    """Clip a P × 2 polygon to a canvas of `shape` (Sutherland-Hodgman). One that is inside is returned itself."""
    for axis, limit, sign in ((0, 0, 1), (1, 0, 1), (0, shape[1], -1), (1, shape[0], -1)):
        depth = (outline[:, axis] - limit) * sign
        if (depth >= 0).all():
            continue
        following, next_depth = np.roll(outline, -1, axis=0), np.roll(depth, -1)
        crosses = (depth < 0) != (next_depth < 0)
        crossing = outline + (following - outline) * (depth / np.where(crosses, depth - next_depth, 1))[:, None]
        outline = np.stack([outline, crossing], axis=1)[np.stack([depth >= 0, crosses], axis=1)]
    return outline


def _visible_rectangle(whole: Array, shape: Shape) -> tuple[float, ...]:
    """Clip a rotated box to the canvas at its own angle. Returns its five values and the share in view."""
    outline = rotated.corners(whole[None])[0]
    part = visible_part(outline, shape)
    if part is outline or len(part) < 3:
        return *whole, float(part is outline)
    axes = rotated.axes(whole[4:])[0]
    low, high = (part @ axes.T).min(axis=0), (part @ axes.T).max(axis=0)
    x, y = (low + high) / 2 @ axes
    width, height = high - low
    share = cv2.contourArea(part.astype(np.float32)) / max(whole[2] * whole[3], 1e-9)
    return *rotated.regular(x, y, width, height, whole[4]), share
