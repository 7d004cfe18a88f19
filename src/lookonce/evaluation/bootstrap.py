"""Confidence intervals by a half-sample bootstrap: the split is scored again on random halves of its images."""

from typing import NamedTuple

import numpy as np

from lookonce.evaluation.matching import Matching
from lookonce.evaluation.scorer import RECALLS
from lookonce.geometry.types import Array

RESAMPLINGS = 200
FEWEST_IMAGES = 10  # with objects. The spread among fewer says too little about other images
# What a ragged curve gains from its envelope falls as images^(-2/3), so a half's excess tells the split's own bias.
_BIAS_PER_EXCESS = 1 / (2 ** (2 / 3) - 1)
_VALUES_AT_ONCE = 1 << 22  # of predictions × draws, to bound the memory


class Interval(NamedTuple):
    """A score, or a difference of two, with the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float


class Resampled(NamedTuple):
    """A score on each draw of images. NaN stands where a draw has no object to score."""

    scores: Array  # draws
    by_class: Array  # classes × draws
    images: int  # how many of the split's images have objects
    examples: Array  # how many lie behind each term of the score's mean: a class's objects for mAP, images for top-1


def draw_images(count: int) -> Array:
    """Return images × draws, with 1 where an image is drawn. The first draw is the split, and each other a half of it.

    Halves vary around the split as splits do around the truth. Draws with repeats vary too little for rare classes.
    """
    first_half = np.arange(count) < max(count // 2, 1)
    halves = np.random.default_rng(0).permuted(np.tile(first_half, (RESAMPLINGS, 1)), axis=1)
    return np.vstack([np.ones(count), halves]).T.astype(np.float32, order="C")


def interval(scores: Array, images: int, examples: Array | None = None) -> Interval:
    """Compute the 95% interval from the score of each draw. On too few images it is the whole range.

    `images` and `examples` are as in `Resampled`. The low end allows for AP coming out high on few images.
    """
    value, half_width, excess = _summary(scores, images, np.array([images]) if examples is None else examples)
    # The rule of three: however well the images agree, three in so many others may be all wrong, or all right.
    unseen = 3 / max(images, 1)
    low = min(value - half_width - _BIAS_PER_EXCESS * max(excess, 0), value * (1 - unseen))
    high = max(value + half_width, value + (1 - value) * unseen)
    return Interval(value, max(low, 0.0), min(high, 1.0))


def difference(first: Array, second: Array, images: int, examples: Array) -> Interval:
    """Compute the 95% interval of two models' difference on the same draws. On too few images it is the whole range."""
    value, half_width, _ = _summary(first - second, images, examples)
    return Interval(value, max(value - half_width, -1.0), min(value + half_width, 1.0))


def _summary(scores: Array, images: int, examples: Array) -> tuple[float, float, float]:
    """Return the split's own score, the half-width of its 95% interval, and how far the halves score above it."""
    value = float(np.nan_to_num(scores[0]))
    if images < FEWEST_IMAGES:
        return value, np.inf, 0.0
    halves = scores[1:][~np.isnan(scores[1:])]
    # Halves cannot show an outcome that the split lacks, so each term gets the variance of one more success and one
    # more failure, as in Agresti and Coull's interval; but no more than that of a uniform score.
    unseen_variance = np.minimum(2 / (examples + 1.0) ** 2, 1 / 12).sum() / len(examples) ** 2
    student_t = 1.96 + 2.4 / (images - 2)  # its 97.5% quantile, to within 0.01
    return value, student_t * float(np.sqrt(halves.var() + unseen_variance)), float(halves.mean()) - value


def average_precisions(matching: Matching, class_count: int, draws: Array) -> Resampled:
    """Compute mAP50-95 for each draw, as the scorer would give it on that draw's images."""
    by_class = np.full((class_count, draws.shape[1]), np.nan)
    by_score = np.argsort(-matching.scores, kind="stable")
    label_images = matching.label_images[matching.label_counted]
    label_classes = matching.label_classes[matching.label_counted]
    classes, examples = np.unique(label_classes, return_counts=True)
    for number in classes:
        own = by_score[matching.classes[by_score] == number]
        label_counts = draws[label_images[label_classes == number]].sum(axis=0)
        step = max(_VALUES_AT_ONCE // max(len(own), 1), 1)
        for start in range(0, draws.shape[1], step):
            part = slice(start, start + step)
            by_class[number, part] = _class_ap(matching, own, draws[:, part], np.maximum(label_counts[part], 1))
        by_class[number, label_counts == 0] = np.nan
    classes_drawn = (~np.isnan(by_class)).sum(axis=0)
    means = np.where(classes_drawn > 0, np.nansum(by_class, axis=0) / np.maximum(classes_drawn, 1), np.nan)
    return Resampled(means, by_class, len(np.unique(label_images)), examples)


def _class_ap(matching: Matching, predictions: Array, draws: Array, label_counts: Array) -> Array:
    """Compute one class's AP50-95 for each draw. `predictions` has the indices of that class's, best first.

    Most predictions are false positives at every IoU threshold. Those are summed once, and the curves visit the others.
    """
    visited = np.flatnonzero(~matching.false_positive[predictions].all(axis=1))
    total = np.zeros(draws.shape[1])
    if not len(visited):
        return total
    drawn = draws[matching.images[predictions[: visited[-1] + 1]]]
    drawn_so_far = np.add.reduceat(drawn, np.append(0, visited[:-1] + 1)).cumsum(axis=0)
    drawn, predictions = drawn[visited], predictions[visited]
    outcomes = zip(matching.true_positive[predictions].T, matching.false_positive[predictions].T, strict=True)
    for is_right, is_wrong in outcomes:  # at each IoU threshold; a curve has a point at each true positive
        is_ignored = ~is_right & ~is_wrong
        ignored_totals = np.vstack([np.zeros_like(total), drawn[is_ignored].cumsum(axis=0)])
        ignored_so_far = ignored_totals[is_ignored.cumsum()[is_right]]
        right_so_far = drawn[is_right].cumsum(axis=0).astype(np.float64)
        precisions = right_so_far / np.maximum(drawn_so_far[is_right] - ignored_so_far, 1)
        envelope = np.maximum.accumulate(precisions[::-1])[::-1]
        recalls_reached = np.searchsorted(RECALLS, right_so_far / label_counts, "right")
        total += (envelope * np.diff(recalls_reached, axis=0, prepend=0)).sum(axis=0)
    return total / len(RECALLS) / matching.true_positive.shape[1]
