"""Chooses the windows of the input that the network runs on, so that they hold some boxes at the least cost."""

import numpy as np

from lookonce.geometry.boxes import area, intersection
from lookonce.geometry.letterbox import round_up
from lookonce.geometry.masks import Window
from lookonce.geometry.types import Array, Shape

# The surroundings that an object needs to be recognised: so many pixels, and this share of its side.
_CONTEXT, _CONTEXT_SHARE = 16, 0.05
_LEAST_SIDE = 128
_SIDE_STEP = 64  # beyond the least. An engine prepares each new shape, so sides come in few lengths
_CALL_COST = 128 * 96  # one more pass costs as much as so many pixels
_MOST_COST = 0.7  # of the whole input's. Beyond that it runs whole, which also refreshes everything
_MOST_BOXES = 100
_SEAM = 2  # pixels: the box of a cut object may stop so far short of the window's edge


def whole(shape: Shape) -> Window:
    return Window(0, 0, shape[1], shape[0])


def windows_around(boxes: Array, shape: Shape, stride: int) -> list[Window]:
    """Return windows that hold N × 4 boxes with their surroundings, or else the whole input, which has `shape`.

    Their edges lie on multiples of the stride, so that the anchor points are those of the whole input.
    """
    if len(boxes) > _MOST_BOXES:
        return [whole(shape)]
    margins = _CONTEXT + _CONTEXT_SHARE * np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    wanted = (boxes + margins * (-1, -1, 1, 1)).clip(0, shape[::-1] * 2)
    while len(wanted) > 1:
        lows, highs = np.minimum(wanted[:, None, :2], wanted[:, :2]), np.maximum(wanted[:, None, 2:], wanted[:, 2:])
        joined = np.concatenate([lows, highs], axis=2)
        costs = area(_aligned(joined.reshape(-1, 4), shape, stride)).reshape(joined.shape[:2]) + _CALL_COST
        savings = np.diag(costs)[:, None] + np.diag(costs) - costs
        np.fill_diagonal(savings, -1)
        first, second = np.unravel_index(savings.argmax(), savings.shape)
        if savings[first, second] < 0:
            break
        wanted[first] = joined[first, second]
        wanted = np.delete(wanted, second, axis=0)
    windows = _aligned(wanted, shape, stride)
    if (area(windows) + _CALL_COST).sum() > _MOST_COST * (shape[0] * shape[1] + _CALL_COST):
        return [whole(shape)]
    return [Window(*edges) for edges in windows.astype(int).tolist()]


def _aligned(boxes: Array, shape: Shape, stride: int) -> Array:
    """Give each box the shortest allowed sides that hold it, and about the same centre, within the input."""
    limits, step, least = np.array(shape[::-1]), round_up(_SIDE_STEP, stride), round_up(_LEAST_SIDE, stride)
    lows, highs = np.floor(boxes[:, :2] / stride) * stride, np.ceil(boxes[:, 2:] / stride) * stride
    sides = np.minimum(least + np.ceil(np.maximum(highs - lows - least, 0) / step) * step, limits)
    starts = (lows - (sides - (highs - lows)) // (2 * stride) * stride).clip(0, limits - sides)
    return np.hstack([starts, starts + sides])


def held_whole(boxes: Array, windows: list[Window], shape: Shape) -> Array:
    """Flag the boxes that some window holds uncut. The input's own edges cut nothing."""
    edges = np.reshape(windows, (-1, 4))
    interiors = np.where(
        edges == whole(shape), (-np.inf, -np.inf, np.inf, np.inf), edges + _SEAM * np.array([1, 1, -1, -1])
    )
    clearances = np.minimum(boxes[:, None, :2] - interiors[:, :2], interiors[:, 2:] - boxes[:, None, 2:])
    return (clearances.min(axis=2) >= 0).any(axis=1)


def share_within(boxes: Array, others: Array) -> Array:
    """Return N × M: the share of each box that lies within each of `others`."""
    return intersection(boxes, others) / np.maximum(area(boxes), 1e-6)[:, None]
