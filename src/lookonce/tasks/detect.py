"""Detection: upright boxes. The other tasks that find objects build on this one."""

from collections.abc import Callable

import numpy as np

from lookonce.geometry.boxes import area, intersection, suppress_overlaps
from lookonce.geometry.candidates import MAX_CANDIDATES, Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.tasks.task import Measure, Task


def select(
    all_scores: Array, boxes: Array, selection: Selection, suppress: Callable[..., Array] = suppress_overlaps
) -> tuple[Array, Array, Array]:
    """The candidates that become objects, best first: their rows, classes and scores."""
    if selection.every_class:
        points, classes = np.nonzero(all_scores > selection.threshold)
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
    groups = np.zeros_like(order) if selection.across_classes else classes[order]
    kept = order[suppress(boxes[points[order]], groups, selection.overlap, selection.limit)]
    return points[kept], classes[kept], scores[kept]


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    points, classes, scores = select(candidates.scores, candidates.boxes, selection)
    return Instances(letterbox.undo(candidates.boxes[points]), classes, scores)


def over_union(shared: Array, found_areas: Array, true_areas: Array, crowd: Array | None) -> Array:
    """Intersection over union or, as in COCO, over the prediction alone where the truth is a crowd."""
    union = found_areas[:, None] + true_areas - shared
    return shared / np.maximum(union if crowd is None else np.where(crowd, found_areas[:, None], union), 1e-12)


def overlaps(found: Instances, truth: Instances) -> Array:
    boxes = found.boxes.astype(np.float64)
    return over_union(intersection(boxes, truth.boxes), area(boxes), area(truth.boxes), truth.crowd)


BOXES = Measure("box", "B", overlaps)
DETECT = Task("detect", "detection", decode, (BOXES,))
