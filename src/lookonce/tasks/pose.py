"""Pose: keypoints in each box."""

import numpy as np

from lookonce.geometry.boxes import area
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.tasks.detect import BOXES, select
from lookonce.tasks.task import Measure, Task

_SHARE_OF_BOX = 0.53  # that an object is taken to fill, where its labels state no area


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    """Select the detections, and move their boxes and keypoints to the original image."""
    assert candidates.extras is not None
    points, classes, scores = select(candidates.scores, candidates.boxes, selection)
    keypoints = candidates.extras[points]
    keypoints[..., :2] = letterbox.undo_points(keypoints[..., :2]).clip(0, letterbox.original[::-1])
    return Instances(letterbox.undo(candidates.boxes[points]), classes, scores, keypoints=keypoints)


def keypoint_similarity(predictions: Instances, truth: Instances) -> Array:
    """Compute COCO's object keypoint similarity (OKS), as predictions × labels.

    For a label without keypoints, the distances are to a box of three times its size, as in pycocotools.
    """
    if predictions.keypoints is None or truth.keypoints is None or truth.sigmas is None:
        return np.zeros((len(predictions), len(truth)))
    is_blank = _has_no_keypoints(truth)[:, None]
    top_left, bottom_right = truth.boxes[:, None, :2], truth.boxes[:, None, 2:]
    sides = bottom_right - top_left
    # Each point's target is a rectangle, which for a labelled keypoint has no size.
    low = np.where(is_blank[..., None], top_left - sides, truth.keypoints[..., :2])
    high = np.where(is_blank[..., None], bottom_right + sides, truth.keypoints[..., :2])
    points = predictions.keypoints[:, None, :, :2].astype(np.float64)
    squared_distances = np.square(points - points.clip(low, high)).sum(axis=3)

    areas = _SHARE_OF_BOX * area(truth.boxes) if truth.areas is None else truth.areas
    spreads = 2 * (2 * truth.sigmas) ** 2 * (areas[:, None] + np.spacing(1))
    counted = (truth.keypoints[..., 2] > 0) | is_blank
    return (np.exp(-squared_distances / spreads) * counted).sum(axis=2) / counted.sum(axis=1)


def _has_no_keypoints(truth: Instances) -> Array:
    """Flag the labels of which no keypoint is labelled."""
    return np.ones(len(truth), bool) if truth.keypoints is None else truth.keypoints[..., 2].max(axis=1) <= 0


_KEYPOINTS = Measure("pose", "P", keypoint_similarity, max_detections=20, unscorable=_has_no_keypoints)
POSE = Task("pose", "pose", decode, (BOXES, _KEYPOINTS), columns=("keypoints", "sigmas"))
