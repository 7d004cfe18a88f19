"""Matching detections to tracks. Boxes are centre x, centre y, width, height and, if rotated, radians."""

from typing import NamedTuple

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.types import Array
from lookonce.tracking.neighbours import intersecting_pairs

# What adds to the cost of a match, beside a low IoU. docs/video.md says where these come from.
WEAK_DETECTION = 0.3
LOST_TRACK = 0.04
NEW_TRACK = 0.3
OTHER_CLASS = 0.1
CHANGE_OF_SCORE = 0.2
CHANGE_OF_HEIGHT = 0.55
CHANGE_OF_WIDTH = 0.4
_CHANGE_OF_DIRECTION = 0.02
MAX_COST = 1.03  # a match must cost less


class PairIoUs(NamedTuple):
    """The pairs of boxes that intersect, sorted by row and then by column."""

    rows: Array  # indices into the first boxes
    columns: Array  # indices into the second
    iou: Array
    height_iou: Array  # the IoU weighted by that of the heights, which tells near from far


def pair_ious(first: Array, second: Array) -> PairIoUs:
    """Compute the IoU of each pair of boxes that intersect, from two arrays of N × 4 or N × 5."""
    is_rotated = first.shape[1] == 5
    upright = rotated.upright_boxes if is_rotated else to_corners
    rows, columns = intersecting_pairs(upright(first), upright(second))
    first, second = first[rows], second[columns]
    sides, other_sides = first[:, 2:4], second[:, 2:4]
    areas = sides.prod(axis=1) + other_sides.prod(axis=1)
    if is_rotated:
        shared = rotated.paired_intersection(first, second)
        iou = shared / (areas - shared)
        return PairIoUs(rows, columns, iou, iou)
    spans = (sides + other_sides) / 2 - np.abs(first[:, :2] - second[:, :2])
    width, height = np.minimum(spans, np.minimum(sides, other_sides)).T
    iou = width * height / (areas - width * height)
    return PairIoUs(rows, columns, iou, iou * height / (sides[:, 1] + other_sides[:, 1] - height))


def change_of_size(first: Array, second: Array) -> Array:
    """Compute the cost of the change in width and height, for boxes that are paired row by row."""
    return np.abs(np.log(first[:, 2:4] / second[:, 2:4])) @ (CHANGE_OF_WIDTH, CHANGE_OF_HEIGHT)


def change_of_direction(expected: Array, velocities: Array, unseen: Array, boxes: Array) -> Array:
    """Compute the cost of each track's turn towards its box, as seen from two frames before its last match."""
    # As complex numbers, the angle between two vectors is that of one times the other's conjugate.
    centres = boxes[:, 0] + 1j * boxes[:, 1]
    velocities = velocities[:, 0] + 1j * velocities[:, 1]
    earlier = expected[:, 0] + 1j * expected[:, 1] - velocities * (unseen + 2)
    return _CHANGE_OF_DIRECTION / np.pi * np.abs(np.angle((centres - earlier) * velocities.conj()))


def cheapest_matches(rows: Array, columns: Array, costs: Array, row_count: int) -> Array:
    """Solve a sparse linear assignment, and return each row's column, or -1.

    Only the given pairs may match, and the sum of their gains, `MAX_COST - cost`, is the greatest possible.
    A pair is taken at once if it gains more than its row and its column could elsewhere. That settles nearly all,
    and leaves a small problem for the Jonker-Volgenant algorithm, whose time grows at least with the square.
    """
    from lap import lapjv

    matches = np.full(row_count, -1)
    gains = MAX_COST - costs
    is_open = gains > 0
    while is_open.any():
        rows, columns, gains = rows[is_open], columns[is_open], gains[is_open]
        certain = gains > _best_of_the_others(rows, gains) + _best_of_the_others(columns, gains)
        if not certain.any():
            rows, at_row = np.unique(rows, return_inverse=True)
            columns, at_column = np.unique(columns, return_inverse=True)
            table = np.full((len(rows), len(columns)), 2 * MAX_COST)
            table[at_row, at_column] = MAX_COST - gains
            chosen = lapjv(table, extend_cost=True, cost_limit=MAX_COST)[1]
            matches[rows] = np.where(chosen >= 0, columns[chosen], -1)
            break
        matches[rows[certain]] = columns[certain]
        is_open = (matches[rows] < 0) & ~np.isin(columns, columns[certain], kind="table")
    return matches


def _best_of_the_others(groups: Array, gains: Array) -> Array:
    """Return, for each gain, the greatest other one in its group, or 0."""
    best, second = np.zeros((2, groups.max() + 1))
    np.maximum.at(best, groups, gains)
    is_best = gains == best[groups]
    is_alone_best = is_best & (np.bincount(groups, is_best)[groups] == 1)
    np.maximum.at(second, groups[~is_alone_best], gains[~is_alone_best])
    return np.where(is_alone_best, second[groups], best[groups])
