"""How large a dataset's objects are when the network sees them."""

from collections.abc import Sequence

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.geometry.types import Array

TINY = 8  # pixels: a cell of the finest level
_MANY = 0.1
_USUAL_SIDE = 800  # an image up to this size can be taken whole, for less than its tiles cost


def short_sides(samples: Sequence[Sample], size: int | None) -> Array:
    """Of every object, with each image's long side scaled to `size` or, without one, as it is."""
    parts = [np.zeros(0)]
    for sample in samples:
        boxes, rotated = sample.objects.boxes, sample.objects.rotated
        sides = boxes[:, 2:] - boxes[:, :2] if rotated is None else rotated[:, 2:4]
        parts.append(sides.min(axis=1) * (size / max(sample.shape) if size else 1))
    return np.concatenate(parts)


def tiny_objects(samples: Sequence[Sample], size: int) -> tuple[float, str] | None:
    """Where many objects are too small to be found: their share, and what to do."""
    scaled, native = short_sides(samples, size) < TINY, short_sides(samples, None) < TINY
    if scaled.sum() <= _MANY * len(scaled):
        return None
    if (scaled & ~native).sum() > scaled.sum() / 2 and max(max(sample.shape) for sample in samples) > max(
        1.5 * size, _USUAL_SIDE
    ):
        return scaled.mean(), f"Train and predict with tile={size}, which keeps the images at their own resolution."
    return scaled.mean(), "Raise imgsz, or use a -p2 model."
