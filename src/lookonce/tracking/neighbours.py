"""Finding the pairs of boxes that intersect, in time that grows with their number and not with that of all pairs."""

import numpy as np

from lookonce.geometry.boxes import intersection
from lookonce.geometry.types import Array

_FEW_PAIRS = 5000  # up to here it is quicker to try them all


def intersecting_pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Return the sorted indices, into `first` and into `second`, of the boxes (x1, y1, x2, y2) that intersect.

    The plane is cut into horizontal bands, and each band is swept from left to right.
    """
    if len(first) * len(second) <= _FEW_PAIRS:
        rows, columns = np.nonzero(intersection(first, second))
        return rows, columns
    band_height = np.concatenate([boxes[:, 3] - boxes[:, 1] for boxes in (first, second)]).mean()
    rows, columns = _starting_within(first, second, band_height)
    more_columns, more_rows = _starting_within(second, first, band_height)
    codes = np.concatenate([rows, more_rows]) * len(second) + np.concatenate([columns, more_columns])
    codes.sort()
    return np.divmod(codes[np.diff(codes, prepend=-1) > 0], len(second))


def _starting_within(boxes: Array, others: Array, band_height: float) -> tuple[Array, Array]:
    """Find the intersecting pairs in which the other's left edge is within the box's width. Pairs may repeat."""
    owners, bands = _bands(boxes, band_height)
    other_owners, other_bands = _bands(others, band_height)
    left_edges = other_bands + 1j * others[other_owners, 0]  # complex numbers sort by band, and then by x
    order = np.argsort(left_edges)
    starts, stops = (np.searchsorted(left_edges[order], bands + 1j * boxes[owners, side]) for side in (0, 2))
    entries, positions = _ranges(starts, stops)
    rows, columns = owners[entries], other_owners[order[positions]]
    meet = (boxes[rows, 1] < others[columns, 3]) & (others[columns, 1] < boxes[rows, 3])
    return rows[meet], columns[meet]


def _bands(boxes: Array, band_height: float) -> tuple[Array, Array]:
    """Return the box's index and the band's number, for each band that each box reaches into."""
    top, bottom = (boxes[:, [1, 3]] // band_height).astype(np.int64).T
    return _ranges(top, bottom + 1)


def _ranges(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Return the range's index and the number, for each number in each `range(start, stop)`."""
    lengths = stops - starts
    indices = np.repeat(np.arange(len(starts)), lengths)
    return indices, np.arange(len(indices)) + (stops - lengths.cumsum())[indices]
