"""COCO's average precision and recall, to the letter of pycocotools, for all images at once.

Difficult objects, which COCO lacks, follow the rule of Pascal VOC and DOTA.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce.evaluation.matching import THRESHOLDS, ImagePairs
from lookonce.geometry.types import Array

RECALLS = np.linspace(0, 1, 101)
SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}


@dataclass(frozen=True)
class Matching:
    """What became of each prediction of a split, and the true objects. Both go image after image."""

    images: Array
    rows: Array  # among those found in its image
    classes: Array
    scores: Array
    hit: Array  # predictions × thresholds
    miss: Array  # one that falls on an ignored object is neither
    partners: Array  # the true object that it hits at the lowest threshold, or -1
    true_images: Array
    true_classes: Array
    counted: Array  # the true objects that are not ignored


@dataclass(frozen=True)
class Scores:
    """NaN stands where a class has no true objects of that size."""

    average_precision: Array  # classes × sizes × thresholds
    recall: Array  # classes × sizes × thresholds × (1, 10 and the limit of predictions per image and class)
    objects: Array  # per class
    images: Array  # per class
    confidence: float  # the score threshold with the best mean F1, at an overlap of one half
    precision_at_confidence: Array  # per class
    recall_at_confidence: Array
    matching: Matching

    def twelve_numbers(self) -> list[float]:
        """COCO's summary, in its order, with its -1 for a size that has no objects."""
        precision, recall = self.average_precision, self.recall
        parts = [precision[:, 0], precision[:, 0, 0], precision[:, 0, 5], *(precision[:, size] for size in (1, 2, 3))]
        parts += [*(recall[:, 0, :, limit] for limit in range(3)), *(recall[:, size, :, 2] for size in (1, 2, 3))]
        return [-1.0 if np.isnan(part).all() else float(np.nanmean(part)) for part in parts]


def score(images: Sequence[ImagePairs], class_count: int) -> Scores:
    """Equal scores are ranked in the order of the images, which in COCO is that of their ids."""
    whole = _joined(images)
    low, high = np.array(list(SIZES.values())).T
    ignored_truth = whole.true_ignored[:, None] | (whole.true_areas[:, None] < low) | (whole.true_areas[:, None] > high)
    hit, excused, partners = _match(whole, ignored_truth)
    outside = (whole.areas[:, None] < low) | (whole.areas[:, None] > high)
    miss = ~hit & ~excused & ~outside[:, :, None]

    shape = (class_count, len(SIZES), len(THRESHOLDS))
    average_precision, recall = np.full(shape, np.nan), np.full((*shape, 3), np.nan)
    confidences = np.linspace(0, 1, 1001)
    curves = np.zeros((2, class_count, len(confidences)))  # precision and recall above each confidence
    order = np.argsort(-whole.scores, kind="stable")
    for number in np.unique(whole.true_classes):
        rows = order[whole.classes[order] == number]
        objects = (~ignored_truth[whole.true_classes == number]).sum(axis=0)
        for size in np.flatnonzero(objects):
            hits, misses = hit[rows, size].cumsum(axis=0), miss[rows, size].cumsum(axis=0)
            precisions, recalls = hits / (hits + misses + np.spacing(1)), hits / objects[size]
            average_precision[number, size] = [part.mean() for part in map(curve, precisions.T, recalls.T)]
            for slot, limit in enumerate((1, 10, np.inf)):
                recall[number, size, :, slot] = hit[rows[whole.ranks[rows] < limit], size].sum(axis=0) / objects[size]
            if size == 0:
                above = np.searchsorted(-whole.scores[rows], -confidences)
                curves[:, number] = [np.append(0, values[:, 0])[above] for values in (precisions, recalls)]

    best = int((curves.prod(axis=0) / np.maximum(curves.sum(axis=0), 1e-12)).sum(axis=0).argmax())
    present = [np.unique(image.true_classes[~image.true_ignored]) for image in images]
    return Scores(
        average_precision,
        recall,
        np.bincount(whole.true_classes[~whole.true_ignored], minlength=class_count),
        np.bincount(np.concatenate(present), minlength=class_count),
        float(confidences[best]),
        curves[0, :, best],
        curves[1, :, best],
        Matching(
            np.repeat(np.arange(len(images)), [len(image.classes) for image in images]),
            whole.rows,
            whole.classes,
            whole.scores,
            hit[:, 0].copy(),
            miss[:, 0].copy(),
            partners,
            np.repeat(np.arange(len(images)), [len(image.true_classes) for image in images]),
            whole.true_classes,
            ~ignored_truth[:, 0],
        ),
    )


def _joined(images: Sequence[ImagePairs]) -> ImagePairs:
    """As one image, in which no pair crosses from one of the originals to another."""
    columns = {name: np.concatenate([vars(image)[name] for image in images]) for name in vars(images[0])}
    pairs = [len(image.pair_found) for image in images]
    for indices, target in (("pair_found", "classes"), ("pair_true", "true_classes")):
        starts = np.cumsum([0] + [len(vars(image)[target]) for image in images[:-1]])
        columns[indices] += np.repeat(starts, pairs)
    return ImagePairs(**columns)


def _match(whole: ImagePairs, ignored_truth: Array) -> tuple[Array, Array, Array]:
    """For predictions × sizes × thresholds: which take a true object that counts, and which one that is ignored.
    Then `Matching.partners`.

    In order of score, a prediction takes the free object that it overlaps most, one that counts if it can. Predictions
    of one rank belong to different images or classes and cannot compete, so each rank is a single array step.
    """
    hit = np.zeros((len(whole.classes), len(SIZES), len(THRESHOLDS)), bool)
    excused, taken = np.zeros_like(hit), np.zeros((len(whole.true_classes), *hit.shape[1:]), bool)
    ranks, partners = whole.ranks[whole.pair_found], np.full(len(hit), -1)
    order = np.lexsort((whole.pair_true, whole.pair_overlaps, whole.pair_found, ranks))
    for pairs in np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1) if len(order) else []:
        found, true = whole.pair_found[pairs], whole.pair_true[pairs]
        possible = ~taken[true] & (whole.pair_overlaps[pairs, None, None] >= THRESHOLDS)
        preference = np.arange(len(pairs))[:, None] + len(pairs) * ~ignored_truth[true]
        starts = np.flatnonzero(np.diff(found, prepend=-1))
        choice = np.maximum.reduceat(np.where(possible, preference[:, :, None], -1), starts)
        hit[found[starts]], excused[found[starts]] = choice >= len(pairs), (choice >= 0) & (choice < len(pairs))
        _, sizes, thresholds = matched = np.nonzero(choice >= 0)
        chosen = true[choice[matched] % len(pairs)]
        taken[chosen, sizes, thresholds] = ~whole.true_reusable[chosen]
        partners[found[starts]] = np.where(choice[:, 0, 0] >= len(pairs), true[choice[:, 0, 0] % len(pairs)], -1)
    return hit, excused, partners


def curve(precisions: Array, recalls: Array) -> Array:
    """The best precision at or beyond each of `RECALLS`."""
    envelope = np.append(np.maximum.accumulate(precisions[::-1])[::-1], 0)
    return envelope[np.searchsorted(recalls, RECALLS)]
