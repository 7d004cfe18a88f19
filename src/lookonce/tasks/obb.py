"""Oriented boxes. NMS and the metric use their true IoU."""

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.tasks.detect import iou_from_areas, select
from lookonce.tasks.task import Measure, Task


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    """Select the detections, and move their rotated boxes to the original image. They are not clipped."""
    assert candidates.extras is not None
    boxes = np.hstack([to_centre_size(candidates.boxes), candidates.extras])
    points, classes, scores = select(candidates.scores, boxes, selection)
    boxes = boxes[points]
    boxes[:, :2] = letterbox.undo_points(boxes[:, :2])
    boxes[:, 2:4] *= np.linalg.norm(rotated.axes(boxes[:, 4]) * letterbox.scale, axis=2)
    return Instances(rotated.upright_boxes(boxes), classes, scores, rotated=boxes)


def rotated_iou(predictions: Instances, truth: Instances) -> Array:
    """Compute the IoU of rotated boxes, as predictions × labels."""
    if predictions.rotated is None or truth.rotated is None:
        return np.zeros((len(predictions), len(truth)))
    intersections = rotated.intersection(predictions.rotated, truth.rotated)
    return iou_from_areas(intersections, rotated.area(predictions.rotated), rotated.area(truth.rotated), truth.crowd)


OBB = Task("obb", "oriented", decode, (Measure("box", "B", rotated_iou),), columns=("rotated",))
