"""Picks the images that are most worth a person's time: uncertain, unlike each other, and unlike the labelled ones."""

import heapq
import math

import numpy as np

from lookonce.geometry.types import Array

FAINT = 0.05  # the lowest score that counts towards an image's uncertainty
_SHORTLISTED_A_PICK = 5
_ROWS_AT_ONCE = 4096


def uncertainty_of(scores: Array) -> float:
    """Add up the entropy of an image's detections, in bits."""
    sure = np.clip(scores, 1e-6, 1 - 1e-6)
    return float(-(sure * np.log2(sure) + (1 - sure) * np.log2(1 - sure)).sum())


def pick(pool: Array, uncertainties: Array, labelled: Array, count: int) -> list[int]:
    """Return the indices of up to `count` rows of `pool`, the most useful first. Rows are embeddings.

    A shortlist of images that are far apart does away with near-copies. It favours oddities, though, so the picks
    are those of its images that stand for most of the others.
    """
    everything = _directions(np.concatenate([pool, labelled]))
    pool, labelled = everything[: len(pool)], everything[len(pool) :]
    blocks = (pool[start : start + _ROWS_AT_ONCE] for start in range(0, len(pool), _ROWS_AT_ONCE))
    nearest = np.concatenate([(block @ labelled.T).max(axis=1, initial=-1) for block in blocks])  # its cosine
    weights = weights_of(uncertainties)
    shortlist = _farthest_first(pool, weights, nearest, _SHORTLISTED_A_PICK * count)
    return [shortlist[own] for own in _covering(pool[shortlist], weights[shortlist], nearest[shortlist], count)]


def _directions(embeddings: Array) -> Array:
    """Return unit vectors from the mean, with one more column.

    Copies that fill a pool lie at its mean, in directions that are only noise. The last column keeps those alike.
    """
    centred = embeddings - embeddings.mean(axis=0)
    squares = np.square(centred).sum(axis=1, keepdims=True)
    shortfalls = np.maximum(squares.mean() / 8 - squares, 1e-24)
    return np.hstack([centred, np.sqrt(shortfalls)]) / np.sqrt(squares + shortfalls)


def _farthest_first(pool: Array, weights: Array, nearest: Array, count: int) -> list[int]:
    """Take, again and again, the row with the most weight times distance to all that is labelled or taken."""
    taken: list[int] = []
    for _ in range(min(count, len(pool))):
        worth = (1 - nearest) * weights
        worth[taken] = -np.inf
        taken.append(int(worth.argmax()))
        nearest = np.maximum(nearest, pool @ pool[taken[-1]])
    return taken


def _covering(pool: Array, weights: Array, nearest: Array, count: int) -> list[int]:
    """Take, again and again, the row with the most weight times the distance that it saves all rows together.

    This is greedy facility location. A row's worth can only fall, so only the leader's is computed anew.
    """
    queue = [(-math.inf, row) for row in range(len(pool))]  # a heap of each row's last worth, negated
    taken: list[int] = []
    while queue and len(taken) < count:
        _, row = heapq.heappop(queue)
        cosines = pool @ pool[row]
        entry = -float(weights[row] * np.maximum(cosines - nearest, 0).sum()), row
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            taken.append(row)
            nearest = np.maximum(nearest, cosines)
    return taken


def weights_of(uncertainties: Array) -> Array:
    """An image in which the model sees nothing still counts: it may hold what the model has never seen."""
    return np.sqrt(1 + uncertainties)
