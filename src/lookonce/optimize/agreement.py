"""How well a model agrees with a teacher, where there are no labels."""

from collections.abc import Sequence

import numpy as np

from lookonce.evaluation.bootstrap import Resampled, draw_images
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.tasks.task import Task

CONFIDENT, VISIBLE, FAINT = 0.5, 0.25, 0.1  # scores; `VISIBLE` is predict's default threshold
_SAME_OBJECT = 0.5  # IoU
_STRETCHES = 20  # neighbouring frames err together, so the bootstrap draws whole stretches of them


def same_objects(task: Task, predictions: Instances, references: Instances) -> Array:
    """Flag, as predictions × references, the pairs that have one class and overlap by every measure of the task."""
    same = predictions.classes[:, None] == references.classes
    for measure in task.measures:
        same &= (measure.iou(predictions, references) >= _SAME_OBJECT) | measure.unscorable(references)
    return same


def agreement(
    task: Task, predictions: Sequence[Instances], references: Sequence[Instances], class_count: int
) -> dict[str, Resampled]:
    """Compare a model's objects above `VISIBLE` with the teacher's above `FAINT`, for images in their order in time.

    "found" is the share of the teacher's confident objects that the model has. "confirmed" is the share of the model's
    confident objects that the teacher has.
    """
    stretches = min(_STRETCHES, len(references))
    hits, totals = np.zeros((2, 2, class_count, stretches))
    for image, (own, theirs) in enumerate(zip(predictions, references, strict=True)):
        same, stretch = same_objects(task, own, theirs), image * stretches // len(references)
        for side, (objects, is_matched) in enumerate(((theirs, same.any(axis=0)), (own, same.any(axis=1)))):
            is_confident = np.asarray(objects.scores) >= CONFIDENT
            totals[side, :, stretch] += np.bincount(objects.classes[is_confident], minlength=class_count)
            hits[side, :, stretch] += np.bincount(objects.classes[is_confident & is_matched], minlength=class_count)

    draws = draw_images(stretches)

    def resampled(side: int) -> Resampled:
        drawn_hits, drawn_totals = hits[side] @ draws, totals[side] @ draws
        with np.errstate(invalid="ignore"):  # a draw without objects is NaN
            shares, by_class = drawn_hits.sum(axis=0) / drawn_totals.sum(axis=0), drawn_hits / drawn_totals
        return Resampled(shares, by_class, len(references), np.array([totals[side].sum()]))

    return {"agreement (found)": resampled(0), "agreement (confirmed)": resampled(1)}
