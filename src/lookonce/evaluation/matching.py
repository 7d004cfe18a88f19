"""Matching predictions with labels, by COCO's rule.

`pair_up` lists the pairs of one image that could match. `match` then chooses among them, for all images at once.
Difficult objects, which COCO lacks, follow the rule of Pascal VOC and DOTA.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import area
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class ImagePairs:
    """One image's predictions and labels, and the pairs of them that could match. Predictions are best first."""

    classes: Array
    scores: Array
    areas: Array
    ranks: Array  # of each prediction among those of its class
    indices: Array  # of each prediction among all of the image's, before the cap
    label_classes: Array
    label_areas: Array
    label_reusable: Array  # crowds and difficult objects, which any number of predictions may match
    label_ignored: Array  # those, and objects that this measure cannot score
    pair_predictions: Array  # a pair is a prediction and a label of its class, with an IoU of 0.5 or more
    pair_labels: Array
    pair_ious: Array


@dataclass(frozen=True)
class ImageMatches:
    """What validation keeps of one image."""

    truth: Instances
    predictions: Instances  # with the dataset's class numbers
    pairs: tuple[ImagePairs, ...]  # for each of the task's measures
    rank: int = 0  # of a classifier: how many classes it holds likelier than the true one
    true_probability: float = 0.0  # of a classifier: what it gives the true class
    # The best prediction whose box matches a label while its mask or keypoints do not, and that label.
    poor_shape: tuple[Instances, Instances] | None = None
    speed: dict[str, float] = field(default_factory=dict)  # milliseconds
    used_nms: bool = True


@dataclass(frozen=True)
class Matching:
    """The outcome of every prediction of a split. Predictions and labels are numbered image after image."""

    images: Array  # of each prediction
    indices: Array  # of each prediction among those of its image
    classes: Array
    scores: Array
    true_positive: Array  # predictions × IoU thresholds
    false_positive: Array  # a prediction on an ignored label is neither
    matched_labels: Array  # the label that each prediction matches at IoU 0.5, or -1
    label_images: Array
    label_classes: Array
    label_counted: Array  # whether each label is not ignored


def pair_up(
    predictions: Instances, truth: Instances, ious: Array, max_detections: int, unscorable: Array | bool = False
) -> ImagePairs:
    """List the pairs of one image that could match. Each class keeps its `max_detections` best predictions.

    `predictions` is sorted best first, and `ious` is predictions × labels. `unscorable` flags more labels to ignore.
    """
    assert predictions.scores is not None
    ranks = _ranks_in_groups(predictions.classes)
    kept = ranks < max_detections
    classes, ious = predictions.classes[kept], ious[kept]
    could_match = (ious >= IOU_THRESHOLDS[0]) & (classes[:, None] == truth.classes)
    if truth.difficult is not None and truth.difficult.any():
        could_match &= _allowed_by_difficulty(ious * could_match, truth.difficult)
    pair_predictions, pair_labels = np.nonzero(could_match)
    return ImagePairs(
        classes=classes,
        scores=predictions.scores[kept],
        areas=_areas(predictions)[kept],
        ranks=ranks[kept],
        indices=np.flatnonzero(kept),
        label_classes=truth.classes,
        label_areas=_areas(truth),
        label_reusable=truth.is_ignored,
        label_ignored=truth.is_ignored | unscorable,
        pair_predictions=pair_predictions,
        pair_labels=pair_labels,
        pair_ious=ious[pair_predictions, pair_labels],
    )


def concatenate(images: Sequence[ImagePairs]) -> ImagePairs:
    """Join images into one, with the predictions and labels numbered through all of them."""
    names = [column.name for column in fields(ImagePairs)]
    columns = {name: np.concatenate([getattr(image, name) for image in images]) for name in names}
    pair_counts = [len(image.pair_ious) for image in images]
    first_predictions = np.cumsum([0] + [len(image.classes) for image in images[:-1]])
    first_labels = np.cumsum([0] + [len(image.label_classes) for image in images[:-1]])
    columns["pair_predictions"] += np.repeat(first_predictions, pair_counts)
    columns["pair_labels"] += np.repeat(first_labels, pair_counts)
    return ImagePairs(**columns)


def match(pairs: ImagePairs, ignored_labels: Array) -> tuple[Array, Array, Array]:
    """Match greedily: in order of score, a prediction takes the free label with the highest IoU.

    It takes an ignored label only if no other is possible. `ignored_labels` is labels × area ranges.

    Returns two sets of flags of predictions × area ranges × IoU thresholds: the predictions that take a label that
    counts, and those that take an ignored one. The third result is `Matching.matched_labels`.
    """
    settings = (ignored_labels.shape[1], len(IOU_THRESHOLDS))
    true_positive = np.zeros((len(pairs.classes), *settings), bool)
    on_ignored = np.zeros_like(true_positive)
    taken = np.zeros((len(pairs.label_classes), *settings), bool)
    matched_labels = np.full(len(pairs.classes), -1)
    # Predictions of one rank belong to different images or classes and cannot compete, so they are matched together.
    for group in _pairs_by_rank(pairs):
        count = len(group)
        predictions, labels = pairs.pair_predictions[group], pairs.pair_labels[group]
        possible = ~taken[labels] & (pairs.pair_ious[group, None, None] >= IOU_THRESHOLDS)
        # A later pair has a higher IoU, and a label that counts is put above all those that are ignored.
        preference = np.arange(count)[:, None] + np.where(ignored_labels[labels], 0, count)
        starts = np.flatnonzero(np.diff(predictions, prepend=-1))
        choice = np.maximum.reduceat(np.where(possible, preference[:, :, None], -1), starts)
        has_choice, counts = choice >= 0, choice >= count
        true_positive[predictions[starts]] = counts
        on_ignored[predictions[starts]] = has_choice & ~counts
        matched_labels[predictions[starts]] = np.where(counts[:, 0, 0], labels[choice[:, 0, 0] % count], -1)
        _, area_ranges, thresholds = np.nonzero(has_choice)
        chosen = labels[choice[has_choice] % count]
        taken[chosen, area_ranges, thresholds] = ~pairs.label_reusable[chosen]
    return true_positive, on_ignored, matched_labels


def _pairs_by_rank(pairs: ImagePairs) -> list[Array]:
    """Group the pairs' indices by their prediction's rank. Each group is sorted by prediction, and then by IoU."""
    if not len(pairs.pair_ious):
        return []
    ranks = pairs.ranks[pairs.pair_predictions]
    order = np.lexsort((pairs.pair_labels, pairs.pair_ious, pairs.pair_predictions, ranks))
    return np.split(order, np.flatnonzero(np.diff(ranks[order])) + 1)


def _allowed_by_difficulty(ious: Array, difficult: Array) -> Array:
    """Return the pairs that may match, as flags of predictions × labels.

    As in VOC, the label with the highest IoU decides: a prediction is ignored only if that one is difficult.
    """
    nearest_is_difficult = difficult[ious.argmax(axis=1)]
    return nearest_is_difficult[:, None] == difficult


def _areas(objects: Instances) -> Array:
    if objects.areas is not None:
        return objects.areas
    return area(objects.boxes.astype(np.float64)) if objects.rotated is None else rotated.area(objects.rotated)


def _ranks_in_groups(groups: Array) -> Array:
    """Count, for each element, the earlier ones of its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
