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
    (left, top, right, bottom), others = boxes[chunk].T[..., None], np.ascontiguousarray(boxes[kept].T)
    touch = (left < others[2]) & (right > others[0]) & (top < others[3]) & (bottom > others[1])
    rows, columns = np.nonzero(touch & (groups[chunk, None] == groups[kept]))
    own, better = boxes[chunk[rows]], boxes[kept[columns]]
    shared = (np.minimum(own[:, 2:], better[:, 2:]) - np.maximum(own[:, :2], better[:, :2])).prod(axis=1)
    return np.delete(chunk, rows[shared > iou * (area(own) + area(better) - shared)])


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
