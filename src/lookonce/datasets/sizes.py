"""How large a dataset's objects are when the network sees them."""

from collections.abc import Sequence

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.geometry.types import Array

TINY = 8  # pixels: the stride of the finest feature map
_MANY = 0.1  # of the objects
_USUAL_SIDE = 800  # an image up to this size can be taken whole, for less than its tiles cost


def short_sides(samples: Sequence[Sample], size: int | None) -> Array:
    """Return every object's shorter side in pixels, with each image's long side scaled to `size` if given."""
    parts = [np.zeros(0)]
    for sample in samples:
        boxes = sample.objects.boxes
        rotated = sample.objects.rotated
        sides = boxes[:, 2:] - boxes[:, :2] if rotated is None else rotated[:, 2:4]
        parts.append(sides.min(axis=1) * (size / max(sample.shape) if size else 1))
    return np.concatenate(parts)


def tiny_objects(samples: Sequence[Sample], size: int) -> tuple[float, str] | None:
    """Return the share of objects that are too small to detect at `size`, and advice. None if they are few."""
    is_tiny = short_sides(samples, size) < TINY
    if is_tiny.sum() <= _MANY * len(is_tiny):
        return None
    is_tiny_by_scaling = is_tiny & (short_sides(samples, None) >= TINY)
    longest_side = max(max(sample.shape) for sample in samples)
    if is_tiny_by_scaling.sum() > is_tiny.sum() / 2 and longest_side > max(1.5 * size, _USUAL_SIDE):
        return is_tiny.mean(), f"Train and predict with tile={size}, which keeps the images at their own resolution."
    return is_tiny.mean(), "Raise imgsz, or use a -p2 model."
