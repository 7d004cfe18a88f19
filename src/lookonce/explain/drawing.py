"""The images of the page, each as a data URL. `image` is always the network's input, in BGR."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.matrices import move_points, shift, stretch
from lookonce.geometry.types import Array
from lookonce.geometry.warping import paint, transform_objects
from lookonce.report.page import data_url
from lookonce.results.drawing import Style, class_colour, draw_objects

_CHANNELS_SHOWN = 3
_MAP_SIDE = 320  # the long side of a feature map or heat map on the page
_MOST_ZOOM = 6
_CLOSE_UP_STRIDE = 24  # stands in for the anchor point's own stride, to set the size of its dot


def normalised(values: Array) -> Array:
    """Stretch values to the range from 0 to 1."""
    return (values - values.min()) / max(np.ptp(values), 1e-9)


def feature_maps(image: Array, features: Array) -> list[tuple[str, str]]:
    """Draw the mean of all channels, and the channels that vary most, each over its own range. Each has a title."""
    maps = {f"mean of {len(features)} channels": features.mean(axis=0)}
    for channel in np.argsort(-features.std(axis=(1, 2)))[:_CHANNELS_SHOWN]:
        maps[f"channel {channel}"] = features[channel]
    size = _map_size(image)
    return [(title, data_url(_coloured(normalised(values), size))) for title, values in maps.items()]


def heat_map(image: Array, values: Array) -> str:
    """Lay a grid of values from 0 to 1 over the image in grey."""
    size = _map_size(image)
    grey = cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
    return data_url(cv2.addWeighted(np.dstack([grey] * 3), 0.35, _coloured(values, size), 0.85, 0))


def with_objects(image: Array, objects: Instances, weights: Weights) -> str:
    """Draw objects as `predict` does."""
    canvas = image.copy()
    draw_objects(canvas, objects, dict(enumerate(weights.names)), Style(skeleton=weights.skeleton))
    return data_url(canvas)


def with_thin_boxes(image: Array, objects: Instances) -> str:
    """Draw only the boxes, without names, so that many can be seen."""
    canvas = image.copy()
    draw_objects(canvas, replace(objects, masks=None, keypoints=None), None, Style(1))
    return data_url(canvas)


def close_up(image: Array, one: Instances, anchor: Array) -> str:
    """Draw one object and its anchor point, zoomed until the object fills a third of the image."""
    shape = image.shape[:2]
    size = np.array(shape[::-1])
    box = to_centre_size(one.boxes)[0]
    centre, sides = box[:2], np.maximum(box[2:], 1)
    zoom = float(np.clip((size / sides).min() / 3, 1, _MOST_ZOOM))
    corner = (zoom * centre - size / 2).clip(0, (zoom - 1) * size)
    matrix = shift(*-corner) @ stretch(zoom, zoom)
    canvas = np.empty_like(image)
    paint(canvas, image, matrix)
    moved = transform_objects(replace(one, masks=None), matrix, shape)
    moved_anchor = np.append(move_points(anchor[:2], matrix), _CLOSE_UP_STRIDE)
    return with_points(canvas, moved, [(moved_anchor, 0, 1.0)])


def with_points(image: Array, objects: Instances, points: Iterable[tuple[Array, int, float]]) -> str:
    """Draw each object's box in a colour of its own, and its anchor points in the same.

    A point is its x, y and stride, then its object's index, and a weight up to 1 that sets its brightness.
    """
    canvas = cv2.convertScaleAbs(image, alpha=0.65)
    boxes = replace(objects, ids=np.arange(len(objects)), masks=None, keypoints=None, polygons=None)
    draw_objects(canvas, boxes, None, Style())
    for (x, y, stride), owner, weight in points:
        colour = [channel * (0.45 + 0.55 * weight) for channel in class_colour(owner)]
        centre, radius = (int(x), int(y)), int(1 + stride / 8)
        cv2.circle(canvas, centre, radius + 1, (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(canvas, centre, radius, colour, -1, cv2.LINE_AA)
    return data_url(canvas)


def _coloured(values: Array, size: Sequence[int]) -> Array:
    """Colour a grid of values from 0 to 1, at this width and height. Each stays a block, so that the grid shows."""
    coloured = cv2.applyColorMap(np.rint(255 * values.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
    interpolation = cv2.INTER_NEAREST_EXACT if len(values) < size[1] else cv2.INTER_AREA
    return cv2.resize(coloured, size, interpolation=interpolation)


def _map_size(image: Array) -> list[int]:
    height, width = image.shape[:2]
    return [max(round(side * _MAP_SIDE / max(height, width)), 1) for side in (width, height)]
