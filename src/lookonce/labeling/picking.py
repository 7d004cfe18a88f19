"""Picks the images that are most worth a person's time: uncertain, unlike each other, and unlike the labelled ones."""

import numpy as np

from lookonce.geometry.types import Array

FAINT = 0.05  # the lowest score that counts towards an image's uncertainty
_ROWS_AT_ONCE = 4096


def uncertainty_of(scores: Array) -> float:
    """Add up the entropy of an image's detections, in bits."""
    sure = np.clip(scores, 1e-6, 1 - 1e-6)
    return float(-(sure * np.log2(sure) + (1 - sure) * np.log2(1 - sure)).sum())


def pick(pool: Array, uncertainties: Array, labelled: Array, count: int) -> list[int]:
    """Return the indices of up to `count` rows of `pool`, the most useful first. Rows are embeddings.

    Each pick is the image with the most uncertainty times distance to the nearest one that is labelled or picked.
    """
    everything = np.concatenate([pool, labelled])
    everything = everything - everything.mean(axis=0)
    everything /= np.maximum(np.linalg.norm(everything, axis=1, keepdims=True), 1e-12)
    pool, labelled = everything[: len(pool)], everything[len(pool) :]
    blocks = (pool[start : start + _ROWS_AT_ONCE] for start in range(0, len(pool), _ROWS_AT_ONCE))
    nearest = np.concatenate([(block @ labelled.T).max(axis=1, initial=-1) for block in blocks])  # its cosine
    weights = weights_of(uncertainties)
    picked: list[int] = []
    for _ in range(min(count, len(pool))):
        worth = (1 - nearest) * weights
        worth[picked] = -np.inf
        picked.append(int(worth.argmax()))
        nearest = np.maximum(nearest, pool @ pool[picked[-1]])
    return picked


def weights_of(uncertainties: Array) -> Array:
    """An image in which the model sees nothing still counts: it may hold what the model has never seen."""
    return np.sqrt(1 + uncertainties)
