"""How far a score would move on other images of the same kind: the split is scored again on images drawn from it."""

from typing import NamedTuple

import numpy as np

from lookonce.evaluation.scorer import RECALLS, Matching
from lookonce.geometry.types import Array

RESAMPLINGS = 200
FEWEST_IMAGES = 10  # with objects. The spread among fewer says too little about other images
# What a ragged curve gains from its envelope falls as images^(-2/3), so a half's excess tells the split's own bias.
_BIAS_PER_EXCESS = 1 / (2 ** (2 / 3) - 1)
_CELLS_AT_ONCE = 1 << 22


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class Resampled(NamedTuple):
    """The last axis is that of the draws. NaN stands where a draw has no object to score."""

    scores: Array
    by_class: Array
    images: int  # that have objects
    examples: Array  # behind each term of the score's mean: a class's objects for mAP, and all images for top-1


def draw_images(count: int) -> Array:
    """Images × draws: 1 where an image is drawn. The first draw is the split itself, and each other a half of it.

    Halves vary around the split as splits do around the truth. Draws with repeats vary too little for rare classes.
    """
    halves = np.random.default_rng(0).permuted(np.tile(np.arange(count) < max(count // 2, 1), (RESAMPLINGS, 1)), axis=1)
    return np.vstack([np.ones(count), halves]).T.astype(np.float32, order="C")


def interval(scores: Array, images: int, examples: Array | None = None) -> Interval:
    """The 95% interval, from the score of each draw. On too few images it is the whole range.

    `images` and `examples` are as in `Resampled`. The low end allows for AP coming out high on few images.
    """
    value, reach, excess = _summary(scores, images, np.array([images]) if examples is None else examples)
    # The rule of three: however well the images agree, three in so many others may be all wrong, or all right.
    unseen = 3 / max(images, 1)
    low = min(value - reach - _BIAS_PER_EXCESS * max(excess, 0), value * (1 - unseen))
    high = max(value + reach, value + (1 - value) * unseen)
    return Interval(value, max(low, 0.0), min(high, 1.0))


def difference(first: Array, second: Array, images: int, examples: Array) -> Interval:
    """The 95% interval of two models' difference on the same draws. On too few images it is the whole range."""
    value, reach, _ = _summary(first - second, images, examples)
    return Interval(value, max(value - reach, -1.0), min(value + reach, 1.0))


def _summary(scores: Array, images: int, examples: Array) -> tuple[float, float, float]:
    """The split's own score, the half-width of its 95% interval, and how far the halves score above it."""
    value, halves = float(np.nan_to_num(scores[0])), scores[1:][~np.isnan(scores[1:])]
    if images < FEWEST_IMAGES:
        return value, np.inf, 0.0
    # Halves cannot show an outcome that the split lacks, so each term gets the variance of one more success and one
    # more failure, as in Agresti and Coull's interval; but no more than that of a uniform score.
    unseen_variance = np.minimum(2 / (examples + 1.0) ** 2, 1 / 12).sum() / len(examples) ** 2
    student_t = 1.96 + 2.4 / (images - 2)  # its 97.5% quantile, to within 0.01
    return value, student_t * float(np.sqrt(halves.var() + unseen_variance)), float(halves.mean()) - value


def average_precisions(matching: Matching, class_count: int, draws: Array) -> Resampled:
    """mAP50-95, as the scorer would give it for each draw's images."""
    by_class, order = np.full((class_count, draws.shape[1]), np.nan), np.argsort(-matching.scores, kind="stable")
    for number in np.unique(matching.true_classes[matching.counted]):
        rows = order[matching.classes[order] == number]
        objects = draws[matching.true_images[matching.counted & (matching.true_classes == number)]].sum(axis=0)
        step = max(_CELLS_AT_ONCE // max(len(rows), 1), 1)
        for part in (slice(start, start + step) for start in range(0, draws.shape[1], step)):
            by_class[number, part] = _of_class(matching, rows, draws[:, part], np.maximum(objects[part], 1))
        by_class[number, objects == 0] = np.nan
    present = (~np.isnan(by_class)).sum(axis=0)
    return Resampled(
        np.where(present > 0, np.nansum(by_class, axis=0) / np.maximum(present, 1), np.nan),
        by_class,
        len(np.unique(matching.true_images[matching.counted])),
        np.unique(matching.true_classes[matching.counted], return_counts=True)[1],
    )


def _of_class(matching: Matching, rows: Array, draws: Array, objects: Array) -> Array:
    """Most predictions miss at every threshold, so they are summed once, and the curves visit only the others."""
    places = np.flatnonzero(~matching.miss[rows].all(axis=1))
    total = np.zeros(draws.shape[1])
    if not len(places):
        return total
    weights = draws[matching.images[rows[: places[-1] + 1]]]
    seen = np.add.reduceat(weights, np.append(0, places[:-1] + 1)).cumsum(axis=0)
    weights, rows = weights[places], rows[places]
    for hit, miss in zip(matching.hit[rows].T, matching.miss[rows].T, strict=True):
        excused = np.vstack([0 * total, weights[~hit & ~miss].cumsum(axis=0)])[(~hit & ~miss).cumsum()[hit]]
        hits = weights[hit].cumsum(axis=0).astype(np.float64)
        envelope = np.maximum.accumulate((hits / np.maximum(seen[hit] - excused, 1))[::-1])[::-1]
        reached = np.searchsorted(RECALLS, hits / objects, "right")
        total += (envelope * np.diff(reached, axis=0, prepend=0)).sum(axis=0)
    return total / len(RECALLS) / matching.hit.shape[1]
