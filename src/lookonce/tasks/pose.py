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
    assert candidates.extras is not None
    points, classes, scores = select(candidates.scores, candidates.boxes, selection)
    keypoints = candidates.extras[points]
    keypoints[..., :2] = letterbox.undo_points(keypoints[..., :2]).clip(0, letterbox.original[::-1])
    return Instances(letterbox.undo(candidates.boxes[points]), classes, scores, keypoints=keypoints)


def similarities(found: Instances, truth: Instances) -> Array:
    """COCO's object keypoint similarity. Of an object with no labelled point, it measures the distance to its box."""
    if found.keypoints is None or truth.keypoints is None or truth.sigmas is None:
        return np.zeros((len(found), len(truth)))
    points, blank = found.keypoints[:, None, :, :2].astype(np.float64), without_points(truth)[:, None]
    sides = truth.boxes[:, None, 2:] - truth.boxes[:, None, :2]
    low = np.where(blank[..., None], truth.boxes[:, None, :2] - sides, truth.keypoints[..., :2])
    high = np.where(blank[..., None], truth.boxes[:, None, 2:] + sides, truth.keypoints[..., :2])
    areas = _SHARE_OF_BOX * area(truth.boxes) if truth.areas is None else truth.areas
    spreads = 2 * (2 * truth.sigmas) ** 2 * (areas[:, None] + np.spacing(1))
    counted = (truth.keypoints[..., 2] > 0) | blank
    closeness = np.exp(-np.square(points - points.clip(low, high)).sum(axis=3) / spreads)
    return (closeness * counted).sum(axis=2) / counted.sum(axis=1)


def without_points(truth: Instances) -> Array:
    return np.ones(len(truth), bool) if truth.keypoints is None else truth.keypoints[..., 2].max(axis=1) <= 0


_KEYPOINTS = Measure("pose", "P", similarities, limit=20, unscorable=without_points)
POSE = Task("pose", "pose", decode, (BOXES, _KEYPOINTS), columns=("keypoints", "sigmas"))
