"""Segmentation: a mask in each box, as a weighted sum of the image's prototypes."""

from functools import cache

import numpy as np

from lookonce.geometry.boxes import intersection
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.masks import LogitMask, Window
from lookonce.geometry.matrices import move_boxes, shift
from lookonce.geometry.types import Array
from lookonce.tasks.detect import BOXES, over_union, select
from lookonce.tasks.task import Measure, Task


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    assert candidates.extras is not None and candidates.prototypes is not None
    points, classes, scores = select(candidates.scores, candidates.boxes, selection)
    boxes, prototypes, to_input = letterbox.undo(candidates.boxes[points]), candidates.prototypes, letterbox.matrix
    stride = letterbox.padded[0] // len(prototypes)
    windows = np.ceil(boxes).astype(int)  # the pixels with x1 ≤ x < x2 and y1 ≤ y < y2
    reaches = move_boxes(windows, to_input) / stride + (-1, -1, 1, 1)  # interpolation reads one cell further
    masks = []
    for window, reach, coefficients in zip(windows.tolist(), reaches.tolist(), candidates.extras[points], strict=True):
        cells = Window.around(reach, prototypes.shape[:2])
        local = shift(-cells.left * stride, -cells.top * stride) @ to_input
        masks.append(
            LogitMask(np.einsum("yxc,c->yx", prototypes[cells.within()], coefficients), stride, local, Window(*window))
        )
    return Instances(boxes, classes, scores, masks=object_column(masks))


def mask_iou(found: Instances, truth: Instances) -> Array:
    """0 for pairs of two classes, and for those that cannot reach one half: most masks are then never expanded."""
    shared, found_areas = np.zeros((len(found), len(truth))), np.zeros(len(found))
    if found.masks is None or truth.masks is None:
        return shared
    masks, true_masks = found.masks.tolist(), truth.masks.tolist()
    true_pixels = cache(lambda column: true_masks[column].pixels())
    true_areas = np.array([np.count_nonzero(true_pixels(column)) for column in range(len(truth))])
    windows = (np.reshape([mask.window for mask in side], (-1, 4)) for side in (masks, true_masks))
    needed = np.maximum(true_areas / 2 * (1 if truth.crowd is None else ~truth.crowd), 1)
    possible = (intersection(*windows) >= needed) & (found.classes[:, None] == truth.classes)
    for row in np.flatnonzero(possible.any(axis=1)):
        pixels, window = masks[row].pixels(), masks[row].window
        found_areas[row] = np.count_nonzero(pixels)
        for column in np.flatnonzero(possible[row]):
            both, true_origin = window & true_masks[column].window, true_masks[column].window[:2]
            shared[row, column] = np.count_nonzero(
                pixels[both.within(*window[:2])] & true_pixels(column)[both.within(*true_origin)]
            )
    return over_union(shared, found_areas, true_areas, truth.crowd)


SEGMENT = Task("segment", "segmentation", decode, (BOXES, Measure("seg", "M", mask_iou)), columns=("masks",))
