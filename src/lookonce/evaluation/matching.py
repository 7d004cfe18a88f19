"""What validation keeps of one image."""

from dataclasses import dataclass

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import area
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array

THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True)
class ImagePairs:
    """All that scoring needs of one image. Predictions are best first."""

    classes: Array
    scores: Array
    areas: Array
    ranks: Array  # of each prediction among those of its class
    rows: Array  # of each prediction among all that were found
    true_classes: Array
    true_areas: Array
    true_reusable: Array  # crowds and difficult objects, which any number of predictions may match
    true_ignored: Array  # those, and objects that this measure cannot score
    pair_found: Array  # each pair of a prediction and a true object of its class that overlap by half or more
    pair_true: Array
    pair_overlaps: Array


def pair_up(
    found: Instances, truth: Instances, overlaps: Array, limit: int, unscorable: Array | bool = False
) -> ImagePairs:
    """`found` is sorted best first, and `overlaps` is found × truth. Each class keeps its `limit` best."""
    assert found.scores is not None
    ranks = _ranks_in_groups(found.classes)
    kept = ranks < limit
    classes, overlaps = found.classes[kept], overlaps[kept]
    candidates = (overlaps >= THRESHOLDS[0]) & (classes[:, None] == truth.classes)
    if truth.difficult is not None and truth.difficult.any():
        candidates &= _allowed_by_difficulty(overlaps * candidates, truth.difficult)
    pairs = np.nonzero(candidates)
    return ImagePairs(
        classes,
        found.scores[kept],
        _areas(found)[kept],
        ranks[kept],
        np.flatnonzero(kept),
        truth.classes,
        _areas(truth),
        truth.is_ignored,
        truth.is_ignored | unscorable,
        pairs[0],
        pairs[1],
        overlaps[pairs],
    )


def _allowed_by_difficulty(overlaps: Array, difficult: Array) -> Array:
    """Return the pairs that may match, as flags of predictions × labels.

    As in VOC, the label with the highest IoU decides: a prediction is ignored only if that one is difficult.
    """
    nearest_is_difficult = difficult[overlaps.argmax(axis=1)]
    return nearest_is_difficult[:, None] == difficult


def _areas(objects: Instances) -> Array:
    if objects.areas is not None:
        return objects.areas
    return area(objects.boxes.astype(np.float64)) if objects.rotated is None else rotated.area(objects.rotated)


def _ranks_in_groups(groups: Array) -> Array:
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.intp)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


@dataclass(frozen=True)
class ImageMatches:
    truth: Instances
    found: Instances  # with the data's class numbers
    pairs: tuple[ImagePairs, ...]  # by the task's measures
    rank: int  # where the image has probabilities: how many classes the model holds likelier than the true one
    speed: dict[str, float]
    # The best prediction whose box fits a label while its mask or keypoints do not, and that label.
    misshapen: tuple[Instances, Instances] | None = None
    true_probability: float = 0.0  # where the image has probabilities
