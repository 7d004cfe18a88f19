"""Non-maximum suppression, for upright and rotated boxes, on every engine and device."""

import cv2
import numpy as np

from lookonce.geometry import rotated
from lookonce.geometry.boxes import area, intersection, to_corner_size
from lookonce.geometry.types import Array

_CHUNK = 256


def nms(boxes: Array, groups: Array, iou: float | None, max_det: int) -> Array:
    """Drop each box whose IoU with a better, surviving one of its group is above `iou`.

    Returns the indices of the first `max_det` survivors.
    `boxes` is sorted best first: N × 4 corners, or N × 5 rotated boxes. With `iou` None, nothing is suppressed.
    """
    if iou is None:
        return np.arange(min(len(boxes), max_det))
    boxes, kept = boxes.astype(np.float64), np.empty(0, np.intp)
    # A box's fate depends only on better ones, so the list is taken in chunks and left once enough have survived.
    for start in range(0, len(boxes), _CHUNK):
        chunk = np.arange(start, min(start + _CHUNK, len(boxes)))
        if boxes.shape[1] == 5:
            rivals = np.concatenate([kept, chunk])
            kept = rivals[_rotated_survivors(boxes[rivals], groups[rivals], iou)]
        else:
            chunk = _unsuppressed(boxes, groups, kept, chunk, iou)
            kept = np.concatenate([kept, chunk[_upright_survivors(boxes[chunk], groups[chunk], iou)]])
        if len(kept) >= max_det:
            break
    return kept[:max_det]


def _unsuppressed(boxes: Array, groups: Array, kept: Array, chunk: Array, iou: float) -> Array:
    """Return the indices in `chunk` of the upright boxes that none of the `kept` ones suppresses."""
    if not len(kept):
        return chunk
    own, better = (np.ascontiguousarray(boxes[places].T) for places in (chunk, kept))
    rivals = groups[chunk, None] == groups[kept]
    for low, high in ((0, 2), (1, 3)):
        rivals &= own[low, :, None] < better[high]
        rivals &= own[high, :, None] > better[low]
    rows, columns = np.divmod(np.flatnonzero(rivals), len(kept))  # several times as fast as `nonzero` in two axes
    own, better = own.take(rows, axis=1), better.take(columns, axis=1)
    width, height = np.minimum(own[2:], better[2:]) - np.maximum(own[:2], better[:2])
    shared = width * height
    return np.delete(chunk, rows[shared > iou * (area(own.T) + area(better.T) - shared)])


def _upright_survivors(boxes: Array, groups: Array, iou: float) -> Array:
    """Use OpenCV's operator, with the groups moved side by side so that they never touch."""
    rectangles = to_corner_size(boxes)
    rectangles[:, 0] += groups * (boxes.max(initial=0) - boxes.min(initial=0) + 1)
    ranks = range(len(boxes), 0, -1)
    return np.asarray(cv2.dnn.NMSBoxes(rectangles.tolist(), ranks, 0, iou), np.intp)


def _rotated_survivors(boxes: Array, groups: Array, iou: float) -> Array:
    """Use the true IoU, computed only for the pairs whose upright boxes allow it to pass the threshold."""
    upright, areas = rotated.upright_boxes(boxes), rotated.area(boxes)
    needed_area = (areas[:, None] + areas) * iou / (1 + iou)
    possible = (intersection(upright, upright) > needed_area) & (groups[:, None] == groups)
    better, worse = np.nonzero(np.triu(possible, 1))
    overlapping = rotated.paired_intersection(boxes[better], boxes[worse]) > needed_area[better, worse]
    alive = [True] * len(boxes)
    for winner, loser in zip(better[overlapping].tolist(), worse[overlapping].tolist(), strict=True):
        if alive[winner]:
            alive[loser] = False
    return np.flatnonzero(alive)
