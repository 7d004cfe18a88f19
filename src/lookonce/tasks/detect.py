"""Detection: upright boxes."""

import numpy as np

from lookonce.geometry.boxes import area, intersection, suppress_overlaps
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.tasks.task import Selection, Task

MAX_CANDIDATES = 30_000


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    if selection.every_class:
        points, classes = np.nonzero(candidates.scores > selection.threshold)
    else:
        points, classes = np.arange(len(candidates.scores)), candidates.scores.argmax(axis=1)
    if selection.classes is not None:
        wanted = np.isin(classes, selection.classes)
        points, classes = points[wanted], classes[wanted]
    scores = candidates.scores[points, classes]
    order = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    boxes, classes, scores = candidates.boxes[points[order]], classes[order], scores[order]
    groups = np.zeros_like(classes) if selection.across_classes else classes
    kept = suppress_overlaps(boxes, groups, selection.overlap, selection.limit)
    return Instances(letterbox.undo(boxes[kept]), classes[kept], scores[kept])


def overlaps(found: Instances, truth: Instances) -> Array:
    """Intersection over union or, as in COCO, over the prediction alone where the truth is a crowd."""
    boxes = found.boxes.astype(np.float64)
    shared, own = intersection(boxes, truth.boxes), area(boxes)[:, None]
    union = own + area(truth.boxes) - shared
    return shared / np.maximum(union if truth.crowd is None else np.where(truth.crowd, own, union), 1e-12)


DETECT = Task("detect", loss="detection", decode=decode, overlaps=overlaps)
