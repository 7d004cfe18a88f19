"""How many predictions are right and wrong above each score threshold, and which threshold is best."""

import numpy as np

from lookonce.evaluation.matching import Matching
from lookonce.geometry.types import Array

STEPS = 100  # the thresholds are 0, 0.01 and so on to 0.99
LOWEST_CONF = 0.05  # below it, val's several classes at one anchor point are far from what predict gives


def counts_above(matching: Matching, among: Array, class_count: int) -> Array:
    """Count the predictions that `among` flags and that score above each threshold, as classes × `STEPS`."""
    thresholds_passed = np.searchsorted(np.arange(STEPS) / STEPS, matching.scores[among])
    bins = matching.classes[among] * (STEPS + 1) + thresholds_passed
    histogram = np.bincount(bins, minlength=class_count * (STEPS + 1)).reshape(class_count, STEPS + 1)
    highest_first = histogram[:, :0:-1]
    return highest_first.cumsum(axis=1)[:, ::-1]


def best_threshold(true_positives: Array, false_positives: Array, objects: int) -> float | None:
    """Return the threshold with the best F1, from one class's `counts_above`, or None if nothing was found.

    Of several that are equally good, it takes the middle one.
    """
    f1 = 2 * true_positives / (true_positives + false_positives + objects)
    f1[: round(LOWEST_CONF * STEPS)] = 0
    if not f1.any():
        return None
    best_steps = np.flatnonzero(f1 == f1.max())
    return int(best_steps[len(best_steps) // 2]) / STEPS
