"""The images of a gallery: a crop around an error, with its label and its prediction drawn."""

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
from lookonce.report.page import data_url
from lookonce.results.drawing import Colour, draw_lines

_SIDE = 208  # the long side of a crop on the page
# In BGR. The page's legend has the same.
_LABEL_COLOUR, _PREDICTION_COLOUR, _OTHER_LABELS_COLOUR = (120, 220, 0), (200, 40, 255), (235, 235, 235)
_REACH = 0.8  # from a crop's centre to its edge, as a share of the objects' long side
_LEAST_REACH = 24  # in pixels


def draw_crops(crops: Mapping[int, Crop]) -> dict[int, str]:
    """Draw each crop as a data URL, under the same key. Those of an image that can no longer be read are left out."""
    keys_by_image = defaultdict(list)
    for key, crop in crops.items():
        keys_by_image[crop.sample.path].append(key)
    drawn: dict[int, str] = {}
    for keys in keys_by_image.values():
        try:
            pixels = crops[keys[0]].sample.read().pixels
        except DataError:
            continue
        drawn |= {key: data_url(_draw(crops[key], pixels)) for key in keys}
    return drawn


def _window(crop: Crop) -> Window:
    """Return a square around the prediction and the label, moved or narrowed to lie inside the image."""
    boxes = np.concatenate([crop.prediction.boxes, crop.label.boxes])
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    image_size = np.array(crop.sample.shape[::-1])
    reach = np.minimum(max(_REACH * (high - low).max(), _LEAST_REACH), image_size / 2)
    centre = ((low + high) / 2).clip(reach, image_size - reach)
    return Window.around([*centre - reach, *centre + reach], crop.sample.shape)


def _draw(crop: Crop, pixels: Array) -> Array:
    window = _window(crop)
    height, width = (max(round(side * _SIDE / max(window.shape)), 1) for side in window.shape)
    interpolation = cv2.INTER_AREA if max(window.shape) > _SIDE else cv2.INTER_LINEAR
    canvas = cv2.resize(pixels[window.within()], (width, height), interpolation=interpolation)
    matrix = stretch(width / window.shape[1], height / window.shape[0]) @ shift(-window.left, -window.top)

    with_labels = canvas.copy()
    draw_lines(with_labels, move_points(_corners(crop.sample.objects), matrix), _OTHER_LABELS_COLOUR, 1, closed=True)
    canvas = cv2.addWeighted(canvas, 0.4, with_labels, 0.6, 0)
    whole_image = (0, 0, *crop.sample.shape[::-1])  # the box of a classifier's object, which is not drawn
    for objects, colour in ((crop.label, _LABEL_COLOUR), (crop.prediction, _PREDICTION_COLOUR)):
        if len(objects) and tuple(objects.boxes[0]) != whole_image:
            _draw_object(canvas, objects, matrix, colour)
    return canvas


def _corners(objects: Instances) -> Array:
    return box_corners(objects.boxes) if objects.rotated is None else rotated.corners(objects.rotated)


def _draw_object(canvas: Array, one: Instances, matrix: Array, colour: Colour) -> None:
    draw_lines(canvas, move_points(_corners(one), matrix), colour, 2, closed=True)
    if one.masks is not None:
        draw_lines(canvas, [move_points(part, matrix) for part in one.masks[0].outlines()], colour, 1, closed=True)
    if one.keypoints is not None:
        keypoints = one.keypoints[0]
        if keypoints.shape[1] == 3:
            keypoints = keypoints[keypoints[:, 2] > 0.5]
        for point in move_points(keypoints[:, :2], matrix).astype(int).tolist():
            cv2.circle(canvas, point, 2, colour, -1, cv2.LINE_AA)
