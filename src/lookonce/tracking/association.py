"""Which detection continues which track. Boxes are centre x, centre y, width, height and, if rotated, radians."""

from typing import NamedTuple

import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.types import Array
from lookonce.tracking.neighbours import intersecting_pairs

# What adds to the cost of a match, beside a poor overlap. docs/video.md has where these come from.
WEAK_DETECTION, CHANGE_OF_SCORE, CHANGE_OF_HEIGHT, CHANGE_OF_WIDTH = 0.3, 0.2, 0.55, 0.4
LOST_TRACK, NEW_TRACK, OTHER_CLASS = 0.04, 0.3, 0.1
_TURNING_BACK = 0.02
MAX_COST = 1.03  # a match must cost less


class Overlaps(NamedTuple):
    """The pairs of boxes that intersect, sorted by row and then by column."""

    rows: Array  # indices into the first boxes
    columns: Array  # indices into the second
    iou: Array
    closeness: Array  # the IoU weighted by that of the heights, which tells near from far


def overlaps(first: Array, second: Array) -> Overlaps:
    is_rotated = first.shape[1] == 5
    upright = rotated.upright_boxes if is_rotated else to_corners
    rows, columns = intersecting_pairs(upright(first), upright(second))
    first, second = first[rows], second[columns]
    sides, other_sides = first[:, 2:4], second[:, 2:4]
    areas = sides.prod(axis=1) + other_sides.prod(axis=1)
    if is_rotated:
        shared = rotated.paired_intersection(first, second)
        iou = shared / (areas - shared)
        return Overlaps(rows, columns, iou, iou)
    spans = (sides + other_sides) / 2 - np.abs(first[:, :2] - second[:, :2])
    width, height = np.minimum(spans, np.minimum(sides, other_sides)).T
    iou = width * height / (areas - width * height)
    return Overlaps(rows, columns, iou, iou * height / (sides[:, 1] + other_sides[:, 1] - height))


def change_of_size(first: Array, second: Array) -> Array:
    """The cost of each pair of boxes, given row by row."""
    return np.abs(np.log(first[:, 2:4] / second[:, 2:4])) @ (CHANGE_OF_WIDTH, CHANGE_OF_HEIGHT)


def change_of_direction(expected: Array, speeds: Array, unseen: Array, boxes: Array) -> Array:
    """The cost of each track's turn towards its row's box, from where it was two frames before it was last seen."""
    places, speeds = boxes[:, 0] + 1j * boxes[:, 1], speeds[:, 0] + 1j * speeds[:, 1]
    earlier = expected[:, 0] + 1j * expected[:, 1] - speeds * (unseen + 2)
    return _TURNING_BACK / np.pi * np.abs(np.angle((places - earlier) * speeds.conj()))


def cheapest_matches(rows: Array, columns: Array, costs: Array, row_count: int) -> Array:
    """For each row its column, or -1, so that the sum of `MAX_COST - cost` is greatest. Only the given pairs may match.

    A pair is taken at once if it gains more than its row and its column could elsewhere. That settles nearly all,
    and leaves a small problem for the Jonker-Volgenant algorithm, whose time grows at least with the square.
    """
    from lap import lapjv

    matches, gains = np.full(row_count, -1), MAX_COST - costs
    is_open = gains > 0
    while is_open.any():
        rows, columns, gains = rows[is_open], columns[is_open], gains[is_open]
        certain = gains > _best_of_the_others(rows, gains) + _best_of_the_others(columns, gains)
        if not certain.any():
            (rows, at_row), (columns, at_column) = (np.unique(part, return_inverse=True) for part in (rows, columns))
            table = np.full((len(rows), len(columns)), 2 * MAX_COST)
            table[at_row, at_column] = MAX_COST - gains
            chosen = lapjv(table, extend_cost=True, cost_limit=MAX_COST)[1]
            matches[rows] = np.where(chosen >= 0, columns[chosen], -1)
            break
        matches[rows[certain]] = columns[certain]
        is_open = (matches[rows] < 0) & ~np.isin(columns, columns[certain], kind="table")
    return matches


def _best_of_the_others(groups: Array, gains: Array) -> Array:
    """For each gain, the greatest other one in its group, or 0."""
    best, second = np.zeros((2, groups.max() + 1))
    np.maximum.at(best, groups, gains)
    is_best = gains == best[groups]
    is_alone_best = is_best & (np.bincount(groups, is_best)[groups] == 1)
    np.maximum.at(second, groups[~is_alone_best], gains[~is_alone_best])
    return np.where(is_alone_best, second[groups], best[groups])
