"""Anchor points: the centres of the cells of a head's levels, each as x and y in pixels, and its stride."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lookonce.geometry.array_ops import ArrayOps
from lookonce.geometry.types import Array


def anchor_points(shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Return points × 3 for an input of this height and width, level by level and row by row."""
    levels = [np.zeros((0, 3), np.float32)]
    for stride in strides:
        rows, columns = np.mgrid[: shape[0] // stride, : shape[1] // stride]
        levels.append(anchor_points_at(rows.ravel(), columns.ravel(), stride))
    return np.concatenate(levels)


def anchor_points_at(rows: Array, columns: Array, stride: int) -> Array:
    """Return N × 3 for these cells of one level."""
    return np.stack([columns + 0.5, rows + 0.5, np.ones(len(rows))], axis=1, dtype=np.float32) * stride


def anchor_points_of(ops: ArrayOps, images: Any, strides: Sequence[int]) -> Any:
    """Compute 1 × 3 × points inside an exported graph, for `images` whose size is not known beforehand."""
    levels = []
    for stride in strides:
        cell_sizes = images[:1, :1, ::stride, ::stride] * 0.0 + float(stride)
        x, y = (cell_sizes.cumsum(axis) - stride / 2 for axis in (3, 2))
        levels.append(ops.flatten_points(ops.concat([x, y, cell_sizes], 1)))
    return ops.concat(levels, 2) if levels else None
