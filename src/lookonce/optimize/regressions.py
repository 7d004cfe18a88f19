"""What the chosen model gets wrong that the original got right."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.engines.selection import Engines
from lookonce.evaluation.analysis.analyser import Crop
from lookonce.geometry.instances import Instances
from lookonce.optimize.agreement import same_objects
from lookonce.optimize.judge import Judge, counted_objects
from lookonce.tasks.detect import box_iou
from lookonce.tasks.task import Task


class Regression(NamedTuple):
    is_missed: bool  # whether it is an object that was lost, and not a false one that was gained
    score: float  # the original's of a lost object, or the chosen model's of a false one
    crop: Crop


def find_regressions(judge: Judge, original: Engines, chosen: Engines) -> list[Regression]:
    """Compare the two at predict's default threshold. The clearest cases come first."""
    images = zip(judge.samples, judge.predictions(original), judge.predictions(chosen), strict=True)
    found = [regression for image in images for regression in _of_image(judge.task, *image)]
    return sorted(found, key=lambda regression: -regression.score)


def _of_image(task: Task, sample: Sample, before: Instances, after: Instances) -> Iterator[Regression]:
    labels, nothing = sample.objects, slice(0)
    matched_before, matched_after = (same_objects(task, objects, labels) for objects in (before, after))
    scores_before, scores_after = np.asarray(before.scores), np.asarray(after.scores)
    is_unmatched = ~matched_after.any(axis=1)
    was_there = ((box_iou(after, before) >= 0.5) & (after.classes[:, None] == before.classes)).any(axis=1)
    is_new_error = is_unmatched & ~was_there

    for index in np.flatnonzero(counted_objects(sample) & matched_before.any(axis=0) & ~matched_after.any(axis=0)):
        label = labels[index : index + 1]
        # What it saw there in place of the object is the same error, and is shown with it.
        instead = np.flatnonzero(is_unmatched & (box_iou(after, label)[:, 0] >= 0.3))[:1]
        is_new_error[instead] = False
        yield Regression(
            True, float(scores_before[matched_before[:, index]].max()), Crop(sample, after[instead], label)
        )
    for index in np.flatnonzero(is_new_error):
        yield Regression(False, float(scores_after[index]), Crop(sample, after[index : index + 1], labels[nothing]))
