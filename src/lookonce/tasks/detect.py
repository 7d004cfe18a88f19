"""Detection: upright boxes. The other tasks that find objects build on this one."""

import numpy as np

from lookonce.geometry.boxes import area, intersection
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.nms import nms
from lookonce.geometry.types import Array
from lookonce.tasks.task import Measure, Task

MAX_CANDIDATES = 30_000  # the best so many go into NMS


def select(all_scores: Array, boxes: Array, selection: Selection) -> tuple[Array, Array, Array]:
    """Pick the candidates that become detections. Returns their indices, classes and scores, best first.

    `all_scores` is candidates × classes. `boxes` is N × 4 corners, or N × 5 for rotated boxes.
    """
    if selection.multi_label:
        points, classes = np.nonzero(all_scores > selection.conf)
    else:
        points, classes = np.arange(len(all_scores)), all_scores.argmax(axis=1)
    if selection.classes is not None:
        wanted = np.isin(classes, selection.classes)
        points, classes = points[wanted], classes[wanted]
    if selection.class_thresholds is not None:
        passing = all_scores[points, classes] > np.array(selection.class_thresholds)[classes]
        points, classes = points[passing], classes[passing]
    scores = all_scores[points, classes]
    order = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    groups = np.zeros_like(order) if selection.agnostic else classes[order]
    kept = order[nms(boxes[points[order]], groups, selection.iou, selection.max_det)]
    return points[kept], classes[kept], scores[kept]


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    """Select the detections, and move their boxes to the original image."""
    points, classes, scores = select(candidates.scores, candidates.boxes, selection)
    return Instances(letterbox.undo(candidates.boxes[points]), classes, scores)


def iou_from_areas(intersections: Array, predicted_areas: Array, true_areas: Array, crowd: Array | None) -> Array:
    """Divide predictions × labels intersections by the unions. As in COCO, a crowd's is the prediction's area alone."""
    unions = predicted_areas[:, None] + true_areas - intersections
    if crowd is not None:
        unions = np.where(crowd, predicted_areas[:, None], unions)
    return intersections / np.maximum(unions, 1e-12)


def box_iou(predictions: Instances, truth: Instances) -> Array:
    """Compute the IoU of upright boxes, as predictions × labels."""
    boxes = predictions.boxes.astype(np.float64)
    return iou_from_areas(intersection(boxes, truth.boxes), area(boxes), area(truth.boxes), truth.crowd)


BOXES = Measure("box", "B", box_iou)
DETECT = Task("detect", "detection", decode, (BOXES,))
