"""The pictures of a gallery: the place of an error, with its label and its prediction drawn."""

from collections import defaultdict
from collections.abc import Mapping

import cv2
import numpy as np

from lookonce.errors import DataError
from lookonce.evaluation.analysis.analyser import Crop
from lookonce.geometry import rotated
from lookonce.geometry.instances import Instances
from lookonce.geometry.masks import Window
from lookonce.geometry.matrices import box_corners, move_points, shift, stretch
from lookonce.geometry.types import Array
from lookonce.report.page import picture_address
from lookonce.results.drawing import Colour, draw_lines

SIDE = 208
_LABEL, _FOUND, _OTHER_LABELS = (120, 220, 0), (200, 40, 255), (235, 235, 235)  # the page's legend has the same
_CONTEXT, _LEAST_REACH = 0.8, 24


def _window(crop: Crop) -> Window:
    boxes = np.concatenate([crop.found.boxes, crop.label.boxes])
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    reach = np.minimum(max(_CONTEXT * (high - low).max(), _LEAST_REACH), np.array(crop.sample.shape[::-1]) / 2)
    centre = ((low + high) / 2).clip(reach, crop.sample.shape[::-1] - reach)
    return Window.around([*centre - reach, *centre + reach], crop.sample.shape)


def draw_crops(crops: Mapping[int, Crop]) -> dict[int, str]:
    """Each image is read once. One that has gone has no pictures."""
    by_image = defaultdict(list)
    pictures: dict[int, str] = {}
    for key, crop in crops.items():
        by_image[crop.sample.path].append(key)
    for keys in by_image.values():
        try:
            pixels = crops[keys[0]].sample.read().pixels
        except DataError:
            continue
        pictures |= {key: picture_address(_drawn(crops[key], pixels)) for key in keys}
    return pictures


def _drawn(crop: Crop, pixels: Array) -> Array:
    window = _window(crop)
    height, width = (max(round(side * SIDE / max(window.shape)), 1) for side in window.shape)
    how = cv2.INTER_AREA if max(window.shape) > SIDE else cv2.INTER_LINEAR
    canvas = cv2.resize(pixels[window.within()], (width, height), interpolation=how)
    matrix = stretch(width / window.shape[1], height / window.shape[0]) @ shift(-window.left, -window.top)
    draw_lines(lined := canvas.copy(), move_points(_frames(crop.sample.objects), matrix), _OTHER_LABELS, 1, closed=True)
    canvas = cv2.addWeighted(canvas, 0.4, lined, 0.6, 0)
    for objects, colour in ((crop.label, _LABEL), (crop.found, _FOUND)):
        if len(objects) and tuple(objects.boxes[0]) != (0, 0, *crop.sample.shape[::-1]):
            _draw_object(canvas, objects, matrix, colour)
    return canvas


def _frames(objects: Instances) -> Array:
    return box_corners(objects.boxes) if objects.rotated is None else rotated.corners(objects.rotated)


def _draw_object(canvas: Array, one: Instances, matrix: Array, colour: Colour) -> None:
    draw_lines(canvas, move_points(_frames(one), matrix), colour, 2, closed=True)
    if one.masks is not None:
        draw_lines(canvas, [move_points(part, matrix) for part in one.masks[0].outlines()], colour, 1, closed=True)
    if one.keypoints is not None:
        seen = np.min(one.keypoints[0, :, 2:], axis=1, initial=1) > 0.5
        for point in move_points(one.keypoints[0, seen, :2], matrix).astype(int).tolist():
            cv2.circle(canvas, point, 2, colour, -1, cv2.LINE_AA)
