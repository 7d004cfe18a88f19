"""Finds the cells of the network's input that differ from when the network last saw them."""

import cv2
import numpy as np

from lookonce.geometry.types import Array, Shape

CELL = 8  # pixels of the input
_SHRINK = 4  # pixels are compared as the means of squares of this side, which takes out most noise
# The grey levels by which such a mean must differ: so many times the frame's median difference, within these bounds.
_TIMES_NOISE, _LEAST_THRESHOLD, _MOST_THRESHOLD = 6, 12, 24
# A cell that changes with no object in it, as leaves and clocks do, has its threshold raised. It sinks back slowly.
_RAISE, _SINK = 1.3, 0.998
_MOST_RAISED = 16.0
_TREMBLING = 0.2  # so much of an edge's contrast is no change: it comes of a shift by about one pixel of the input
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_DARK = 16  # added to both sides of a ratio of brightness, so that black has none


class Changes:
    """Compares the frames of one size with a reference, each cell of which is as it was last run."""

    def __init__(self, pixels: Array) -> None:
        """`pixels` is the first input: height × width × 3 bytes."""
        self._latest = self._relit = _shrunk(pixels)
        self._reference = self._latest.copy()
        self.grid: Shape = (len(pixels) // CELL, pixels.shape[1] // CELL)
        self._raised = np.ones(self.grid, np.float32)
        self.light = 1.0  # how many times brighter or darker the latest frame is than the last whole one

    def compare(self, pixels: Array) -> tuple[Array, Array]:
        """Return two grids of flags: the cells that have changed, and those that have changed more than is usual."""
        latest = self._latest = _shrunk(pixels)
        gain = self._gain(latest)
        self.light = float(np.exp(np.abs(np.log(gain)).max()))
        self._relit = cv2.transform(latest, np.column_stack([np.diag(gain), _DARK * (gain - 1)]))
        # Padding, masks and overexposed areas do not follow the light, so either comparison may clear a pixel.
        differences = cv2.min(cv2.absdiff(self._relit, self._reference), cv2.absdiff(latest, self._reference))
        threshold = np.clip(_TIMES_NOISE * _median(differences[::7, ::7].ravel()), _LEAST_THRESHOLD, _MOST_THRESHOLD)
        edges = cv2.morphologyEx(self._reference, cv2.MORPH_GRADIENT, _NEIGHBOURS)
        differences = cv2.addWeighted(differences, 1, edges, -_TREMBLING, 0)
        side = CELL // _SHRINK
        rows = differences.reshape(self.grid[0], side, -1).max(axis=1)
        greatest = cv2.dilate(rows, np.ones((1, 3 * side), np.uint8), anchor=(0, 0))[:, :: 3 * side]
        np.maximum(self._raised * _SINK, 1, out=self._raised)
        return greatest > threshold, greatest > threshold * self._raised

    def _gain(self, latest: Array) -> Array:
        """Estimate each channel's factor from this frame's light to the reference's."""
        reference, samples = (
            image[1::7, 1::7].reshape(-1, 3) + np.float32(_DARK) for image in (self._reference, latest)
        )
        return _median(reference / samples)

    def accept(self, cells: Array | None) -> None:
        """Take these cells of the latest frame into the reference, or with None the whole frame."""
        if cells is None:
            self._reference = self._latest.copy()
        else:
            flags = cv2.resize(cells.view(np.uint8), self._reference.shape[1::-1], interpolation=cv2.INTER_NEAREST)
            cv2.copyTo(self._relit, flags, self._reference)

    def heed_less(self, cells: Array) -> None:
        """Raise the threshold of cells that changed for nothing, and of their neighbours."""
        around = cv2.dilate(cells.view(np.uint8), _NEIGHBOURS).view(bool)
        self._raised[around] = np.minimum(self._raised[around] * _RAISE, _MOST_RAISED)


def _median(values: Array) -> Array:
    """Take the upper median along the first axis, in a fifth of the time of NumPy's."""
    return np.sort(values, axis=0)[len(values) // 2].astype(float)


def _shrunk(pixels: Array) -> Array:
    """Shrink by `_SHRINK`, in two halvings, for which OpenCV has a fast path."""
    for _ in range(2):
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels


def cells_under(boxes: Array, grid: Shape) -> Array:
    """Flag the cells that some box (x1, y1, x2, y2 in the input's pixels) reaches into."""
    cells = np.zeros(grid, bool)
    for left, top, right, bottom in _in_cells(boxes, grid).tolist():
        cells[top:bottom, left:right] = True
    return cells


def share_flagged(boxes: Array, cells: Array) -> Array:
    """For each box, return the share of the cells under it that are flagged."""
    sums = cv2.integral(cells.view(np.uint8))
    left, top, right, bottom = _in_cells(boxes, cells.shape).T
    flagged = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    return flagged / np.maximum((right - left) * (bottom - top), 1)


def boxes_around(cells: Array) -> Array:
    """Return the box of each connected group of flagged cells, in the input's pixels."""
    corner_sizes = cv2.connectedComponentsWithStats(cells.view(np.uint8))[2][1:, :4]
    return CELL * np.hstack([corner_sizes[:, :2], corner_sizes[:, :2] + corner_sizes[:, 2:]])


def _in_cells(boxes: Array, grid: Shape) -> Array:
    """Count half a cell around each box too: an object that grows or sets off changes only what lies beside it."""
    corners = np.hstack([np.floor(boxes[:, :2] / CELL - 0.5), np.ceil(boxes[:, 2:] / CELL + 0.5)])
    return corners.clip(0, grid[::-1] * 2).astype(int)
