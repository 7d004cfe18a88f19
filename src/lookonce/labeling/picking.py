"""Picks the images that are most worth a person's time: typical, but unlike each other and the labelled ones."""

import heapq
import math

import numpy as np

from lookonce.geometry.types import Array

_SHORTLISTED_A_PICK = 5
_ROWS_AT_ONCE = 4096


def pick(pool: Array, labelled: Array, count: int) -> list[int]:
    """Return the indices of up to `count` rows of `pool`, the most useful first. Rows are embeddings.

    A shortlist of images that are far apart does away with near-copies. It favours oddities, though, so the picks
    are those of its images that stand for most of the others.
    """
    everything = _directions(np.concatenate([pool, labelled]))
    pool, labelled = everything[: len(pool)], everything[len(pool) :]
    blocks = (pool[start : start + _ROWS_AT_ONCE] for start in range(0, len(pool), _ROWS_AT_ONCE))
    nearest = np.concatenate([(block @ labelled.T).max(axis=1, initial=-1) for block in blocks])  # its cosine
    shortlist = _farthest_first(pool, nearest, _SHORTLISTED_A_PICK * count)
    return [shortlist[own] for own in _covering(pool[shortlist], nearest[shortlist], count)]


def _directions(embeddings: Array) -> Array:
    """Return unit vectors from the mean, with one more column.

    Copies that fill a pool lie at its mean, in directions that are only noise. The last column keeps those alike.
    """
    centred = embeddings - embeddings.mean(axis=0)
    squares = np.square(centred).sum(axis=1, keepdims=True)
    shortfalls = np.maximum(squares.mean() / 8 - squares, 1e-24)
    return np.hstack([centred, np.sqrt(shortfalls)]) / np.sqrt(squares + shortfalls)


def _farthest_first(pool: Array, nearest: Array, count: int) -> list[int]:
    """Take, again and again, the row that is farthest from all that is labelled or taken."""
    taken: list[int] = []
    for _ in range(min(count, len(pool))):
        taken.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, pool @ pool[taken[-1]])
        nearest[taken[-1]] = np.inf
    return taken


def _covering(pool: Array, nearest: Array, count: int) -> list[int]:
    """Take, again and again, the row that shortens the distances of all rows the most.

    This is greedy facility location. A row's worth can only fall, so only the leader's is computed anew.
    """
    queue = [(-math.inf, row) for row in range(len(pool))]  # a heap of each row's last worth, negated
    taken: list[int] = []
    while queue and len(taken) < count:
        _, row = heapq.heappop(queue)
        cosines = pool @ pool[row]
        entry = -float(np.maximum(cosines - nearest, 0).sum()), row
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            taken.append(row)
            nearest = np.maximum(nearest, cosines)
    return taken
