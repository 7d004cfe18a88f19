"""Which detection continues which track. Boxes are centre x, centre y, width, height and, if rotated, radians."""

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.types import Array

# What adds to the cost of a match, beside a poor overlap. docs/video.md has where these come from.
WEAK_DETECTION, CHANGE_OF_SCORE, CHANGE_OF_HEIGHT, CHANGE_OF_WIDTH = 0.3, 0.2, 0.55, 0.4
LOST_TRACK, NEW_TRACK, OTHER_CLASS = 0.04, 0.3, 0.1
_TURNING_BACK = 0.02
_DEAREST = 1.03


def overlaps(first: Array, second: Array) -> tuple[Array, Array]:
    """The IoU of every pair, and the same weighed by that of their heights, which tells near from far."""
    sides, other_sides = first[:, None, 2:4], second[:, 2:4]
    areas = (first[:, 2] * first[:, 3])[:, None] + second[:, 2] * second[:, 3]
    if first.shape[1] == 5:
        shared = rotated.intersection(first, second)
        return (iou := shared / (areas - shared)), iou
    spans = (sides + other_sides) / 2 - np.abs(first[:, None, :2] - second[:, :2])
    width, height = np.maximum(np.minimum(spans, np.minimum(sides, other_sides)), 0).transpose(2, 0, 1)
    iou = width * height / (areas - width * height)
    return iou, iou * height / (sides[..., 1] + other_sides[:, 1] - height)


def change_of_size(first: Array, second: Array) -> Array:
    return np.abs(np.log(first[:, None, 2:4]) - np.log(second[:, 2:4])) @ (CHANGE_OF_WIDTH, CHANGE_OF_HEIGHT)


def change_of_direction(expected: Array, speeds: Array, unseen: Array, boxes: Array) -> Array:
    """From each track's way to the way from where it was, two frames before it was last seen, to each box."""
    ways, speeds = boxes[:, 0] + 1j * boxes[:, 1], speeds[:, 0] + 1j * speeds[:, 1]
    earlier = expected[:, 0] + 1j * expected[:, 1] - speeds * (unseen + 2)
    return _TURNING_BACK / np.pi * np.abs(np.angle((ways - earlier[:, None]) * speeds.conj()[:, None]))


def cheapest_matches(costs: Array, allowed: Array) -> Array:
    """For each row its column, or -1."""
    from lap import lapjv

    if not allowed.any():
        return np.full(len(costs), -1)
    return lapjv(np.where(allowed, costs, 2 * _DEAREST), extend_cost=True, cost_limit=_DEAREST)[1].astype(np.intp)
