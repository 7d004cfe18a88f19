"""COCO's average precision and recall, exactly as pycocotools computes them, for all images at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce.evaluation.matching import IOU_THRESHOLDS, ImagePairs, Matching, concatenate, match
from lookonce.geometry.types import Array

RECALLS = np.linspace(0, 1, 101)  # at which precision is sampled
AREA_RANGES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
AT_IOU_75 = 5  # an index of `IOU_THRESHOLDS`
_RECALL_CAPS = (1, 10, np.inf)  # on the predictions of one image and class; the last leaves only the measure's own
_CONFIDENCES = np.linspace(0, 1, 1001)  # among which the best is searched


@dataclass(frozen=True)
class Scores:
    """COCO's scores for each class. NaN stands where a class has no labels in an area range."""

    average_precision: Array  # classes × area ranges × IoU thresholds
    recall: Array  # classes × area ranges × IoU thresholds × caps (1, 10 and the measure's own)
    objects: Array  # how many labels each class has
    images: Array  # how many images have each class
    confidence: float  # the score threshold with the best mean F1, at IoU 0.5
    precision_at_confidence: Array  # of each class
    recall_at_confidence: Array
    matching: Matching

    def twelve_numbers(self) -> list[float]:
        """Return COCO's summary, in its order. An area range without labels gives -1, as it does there.

        The order is AP, AP50, AP75; AP of small, medium and large objects; AR with at most 1, 10 and 100 detections;
        and AR of small, medium and large objects.
        """
        precision, recall, sizes = self.average_precision, self.recall, range(1, len(AREA_RANGES))
        parts = [precision[:, 0], precision[:, 0, 0], precision[:, 0, AT_IOU_75]]
        parts += [precision[:, size] for size in sizes]
        parts += [recall[:, 0, :, cap] for cap in range(len(_RECALL_CAPS))]
        parts += [recall[:, size, :, -1] for size in sizes]
        return [mean_or(part, -1.0) for part in parts]


def score(images: Sequence[ImagePairs], class_count: int) -> Scores:
    """Match the images' pairs, and score each class.

    Predictions with equal scores are ranked in the order of the images, which in COCO is that of their ids.
    """
    pairs = concatenate(images)
    ignored_labels = pairs.label_ignored[:, None] | _outside_area_ranges(pairs.label_areas)
    true_positive, on_ignored, matched_labels = match(pairs, ignored_labels)
    false_positive = ~true_positive & ~on_ignored & ~_outside_area_ranges(pairs.areas)[:, :, None]

    shape = (class_count, len(AREA_RANGES), len(IOU_THRESHOLDS))
    average_precision = np.full(shape, np.nan)
    recall = np.full((*shape, len(_RECALL_CAPS)), np.nan)
    precision_by_confidence = np.zeros((class_count, len(_CONFIDENCES)))
    recall_by_confidence = np.zeros_like(precision_by_confidence)
    by_score = np.argsort(-pairs.scores, kind="stable")
    for number in np.unique(pairs.label_classes):
        own = by_score[pairs.classes[by_score] == number]
        label_counts = (~ignored_labels[pairs.label_classes == number]).sum(axis=0)
        for size in np.flatnonzero(label_counts):
            right = true_positive[own, size].cumsum(axis=0)
            wrong = false_positive[own, size].cumsum(axis=0)
            precisions = right / (right + wrong + np.spacing(1))
            recalls = right / label_counts[size]
            curves = map(interpolated_precision, precisions.T, recalls.T)
            average_precision[number, size] = [curve.mean() for curve in curves]
            for slot, cap in enumerate(_RECALL_CAPS):
                within_cap = own[pairs.ranks[own] < cap]
                recall[number, size, :, slot] = true_positive[within_cap, size].sum(axis=0) / label_counts[size]
            if size == 0:
                counts_above = np.searchsorted(-pairs.scores[own], -_CONFIDENCES)
                precision_by_confidence[number] = np.append(0, precisions[:, 0])[counts_above]
                recall_by_confidence[number] = np.append(0, recalls[:, 0])[counts_above]

    best = int(f1_score(precision_by_confidence, recall_by_confidence).sum(axis=0).argmax())
    classes_by_image = [np.unique(image.label_classes[~image.label_ignored]) for image in images]
    image_numbers = np.arange(len(images))
    return Scores(
        average_precision=average_precision,
        recall=recall,
        objects=np.bincount(pairs.label_classes[~pairs.label_ignored], minlength=class_count),
        images=np.bincount(np.concatenate(classes_by_image), minlength=class_count),
        confidence=float(_CONFIDENCES[best]),
        precision_at_confidence=precision_by_confidence[:, best],
        recall_at_confidence=recall_by_confidence[:, best],
        matching=Matching(
            images=np.repeat(image_numbers, [len(image.classes) for image in images]),
            indices=pairs.indices,
            classes=pairs.classes,
            scores=pairs.scores,
            true_positive=true_positive[:, 0].copy(),
            false_positive=false_positive[:, 0].copy(),
            matched_labels=matched_labels,
            label_images=np.repeat(image_numbers, [len(image.label_classes) for image in images]),
            label_classes=pairs.label_classes,
            label_counted=~ignored_labels[:, 0],
        ),
    )


def interpolated_precision(precisions: Array, recalls: Array) -> Array:
    """Return the best precision at or beyond each of `RECALLS`. The mean of these is the AP."""
    envelope = np.append(np.maximum.accumulate(precisions[::-1])[::-1], 0)
    return envelope[np.searchsorted(recalls, RECALLS)]


def f1_score(precision: Array, recall: Array) -> Array:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def mean_or(values: Array, default: float) -> float:
    """Return the mean of the values that are not NaN, or `default` if there are none."""
    return default if np.isnan(values).all() else float(np.nanmean(values))


def _outside_area_ranges(areas: Array) -> Array:
    """Return flags of objects × area ranges."""
    low, high = np.array(list(AREA_RANGES.values())).T
    return (areas[:, None] < low) | (areas[:, None] > high)
