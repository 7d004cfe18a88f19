"""Turns predicted objects into labels that a person can correct by hand."""

from dataclasses import replace

import cv2
import numpy as np

from lookonce.geometry.boxes import area, clip
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import Mask
from lookonce.geometry.rotated import upright_boxes
from lookonce.geometry.types import Array, Shape

_VISIBLE = 0.5  # the probability from which a keypoint is labelled
_STRAY_SHARE, _LEAST_STRAY = 0.005, 1.0  # how far a simplified outline may stray: of its box's diagonal, and in pixels
_SMALLEST_PART = 0.05  # of the area of an object's largest part


def as_labels(objects: Instances, shape: Shape) -> Instances:
    """Give masks few corners and keypoints a visibility, and drop what would be no valid label."""
    is_valid = area(clip(objects.boxes, shape)) >= 1
    if objects.rotated is not None:
        is_valid &= area(clip(objects.boxes, shape)) > area(upright_boxes(objects.rotated)) / 2
    if objects.masks is not None:
        outlines = list(map(_simple_outlines, objects.masks))
        is_valid &= np.array(list(map(bool, outlines)), bool)
        objects = replace(objects, masks=None, polygons=object_column(outlines))
    if (points := objects.keypoints) is not None:
        seen = points[..., 2:] > _VISIBLE if points.shape[2] > 2 else np.ones_like(points[..., :1], bool)
        objects = replace(objects, keypoints=np.concatenate([points[..., :2], np.full(seen.shape, 2.0)], axis=2) * seen)
    return replace(objects, scores=None)[is_valid]


def _simple_outlines(mask: Mask) -> list[Array]:
    if not all(mask.window.shape):
        return []
    stray = max(_STRAY_SHARE * np.hypot(*mask.window.shape), _LEAST_STRAY)
    parts = [part.astype(np.float32) for part in mask.outer_edges()]
    large = [part for part in parts if cv2.contourArea(part) >= _SMALLEST_PART * cv2.contourArea(parts[0])]
    simple = (cv2.approxPolyDP(part, stray, True)[:, 0].astype(float) for part in large)
    return [part for part in simple if len(part) >= 3]
