"""Segmentation: a mask in each box, as a weighted sum of the image's prototypes."""

import numpy as np

from lookonce.geometry.boxes import intersection
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.masks import LogitMask, Window
from lookonce.geometry.matrices import move_boxes, shift
from lookonce.geometry.types import Array
from lookonce.tasks.detect import BOXES, iou_from_areas, select
from lookonce.tasks.task import Measure, Task


def decode(candidates: Candidates, selection: Selection, letterbox: Letterbox) -> Instances:
    """Select the detections. Each mask is kept as its logits under its box, and is expanded only when it is read."""
    assert candidates.extras is not None and candidates.prototypes is not None
    points, classes, scores = select(candidates.scores, candidates.boxes, selection)
    boxes = letterbox.undo(candidates.boxes[points])
    prototypes, to_input = candidates.prototypes, letterbox.matrix
    stride = letterbox.padded[0] // len(prototypes)
    windows = np.ceil(boxes).astype(int)  # the pixels with x1 ≤ x < x2 and y1 ≤ y < y2
    reaches = move_boxes(windows, to_input) / stride + (-1, -1, 1, 1)  # interpolation reads one cell further
    masks = []
    for window, reach, coefficients in zip(windows.tolist(), reaches.tolist(), candidates.extras[points], strict=True):
        cells = Window.around(reach, prototypes.shape[:2])
        logits = np.einsum("yxc,c->yx", prototypes[cells.within()], coefficients)
        to_cells = shift(-cells.left * stride, -cells.top * stride) @ to_input
        masks.append(LogitMask(logits, stride, to_cells, Window(*window)))
    return Instances(boxes, classes, scores, masks=object_column(masks))


def mask_iou(predictions: Instances, truth: Instances) -> Array:
    """Compute the IoU of masks, as predictions × labels.

    Pairs of two classes get 0, and so do those whose windows cannot reach 0.5. Most masks are then never expanded.
    """
    intersections = np.zeros((len(predictions), len(truth)))
    if predictions.masks is None or truth.masks is None:
        return intersections
    masks, true_masks = predictions.masks.tolist(), truth.masks.tolist()
    true_pixels = [mask.pixels() for mask in true_masks]
    true_areas = np.array([np.count_nonzero(pixels) for pixels in true_pixels])
    windows = np.reshape([mask.window for mask in masks], (-1, 4))
    true_windows = np.reshape([mask.window for mask in true_masks], (-1, 4))
    least_intersections = np.where(truth.is_crowd, 1, np.maximum(true_areas / 2, 1))
    same_class = predictions.classes[:, None] == truth.classes
    could_match = same_class & (intersection(windows, true_windows) >= least_intersections)

    predicted_areas = np.zeros(len(predictions))
    for index in np.flatnonzero(could_match.any(axis=1)):
        pixels, window = masks[index].pixels(), masks[index].window
        predicted_areas[index] = np.count_nonzero(pixels)
        for label in np.flatnonzero(could_match[index]):
            true_window = true_masks[label].window
            common = window & true_window
            predicted_part = pixels[common.within(window.left, window.top)]
            true_part = true_pixels[label][common.within(true_window.left, true_window.top)]
            intersections[index, label] = np.count_nonzero(predicted_part & true_part)
    return iou_from_areas(intersections, predicted_areas, true_areas, truth.crowd)


SEGMENT = Task("segment", "segmentation", decode, (BOXES, Measure("seg", "M", mask_iou)), columns=("masks",))
