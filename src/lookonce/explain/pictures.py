"""The pictures of an explanation, on the network's input. Each is returned as an address for the page."""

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
from lookonce.report.page import picture_address
from lookonce.results.drawing import Style, class_colour, draw_objects

_CHANNELS, _SMALL = 3, 320


def _coloured(shares: Array, size: Sequence[int]) -> Array:
    """Each cell stays a block, so that the grid can be seen."""
    cells = cv2.applyColorMap(np.rint(255 * shares.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
    return cv2.resize(cells, size, interpolation=cv2.INTER_NEAREST_EXACT if len(cells) < size[1] else cv2.INTER_AREA)


def _small_size(image: Array) -> list[int]:
    return [max(round(side * _SMALL / max(image.shape[:2])), 1) for side in image.shape[1::-1]]


def feature_maps(image: Array, features: Array) -> list[tuple[str, str]]:
    """The mean of all channels, and those that vary most, each stretched over its own range."""
    liveliest = np.argsort(-features.std(axis=(1, 2)))[:_CHANNELS]
    maps = {f"mean of {len(features)} channels": features.mean(axis=0)} | {
        f"channel {at}": features[at] for at in liveliest
    }
    return [
        (title, picture_address(_coloured((cells - cells.min()) / max(np.ptp(cells), 1e-9), _small_size(image))))
        for title, cells in maps.items()
    ]


def heat_map(image: Array, shares: Array) -> str:
    size = _small_size(image)
    grey = cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)
    return picture_address(cv2.addWeighted(np.dstack([grey] * 3), 0.35, _coloured(shares, size), 0.85, 0))


def with_objects(image: Array, objects: Instances, weights: Weights, *, bare: bool = False) -> str:
    """`bare` draws only thin boxes."""
    canvas, style = image.copy(), Style(1 if bare else None, skeleton=weights.skeleton)
    objects = replace(objects, masks=None, keypoints=None) if bare else objects
    draw_objects(canvas, objects, None if bare else dict(enumerate(weights.names)), style)
    return picture_address(canvas)


def close_up(image: Array, one: Instances, point: Array) -> str:
    """One object and its point, with three times its size around it."""
    (height, width), (x, y, *sides) = image.shape[:2], to_centre_size(one.boxes)[0]
    zoom = float(np.clip(min(width / max(sides[0], 1), height / max(sides[1], 1)) / 3, 1, 6))
    corner = (zoom * np.array([x, y]) - (width / 2, height / 2)).clip(0, (zoom - 1) * np.array([width, height]))
    matrix, canvas = shift(*-corner) @ stretch(zoom, zoom), np.empty_like(image)
    paint(canvas, image, matrix)
    moved = transform_objects(replace(one, masks=None), matrix, (height, width))
    return with_points(canvas, moved, [(np.append(move_points(point[:2], matrix), 24), 0, 1.0)])


def with_points(image: Array, objects: Instances, points: Iterable[tuple[Array, int, float]]) -> str:
    """Each point is a row of `anchor_points`, its object's place, and a weight up to 1, which sets its brightness."""
    canvas = cv2.convertScaleAbs(image, alpha=0.65)
    own_colours = replace(objects, ids=np.arange(len(objects)), masks=None, keypoints=None, polygons=None)
    draw_objects(canvas, own_colours, None, Style())
    for (x, y, stride), owner, weight in points:
        colour = [channel * (0.45 + 0.55 * weight) for channel in class_colour(owner)]
        cv2.circle(canvas, (int(x), int(y)), int(2 + stride / 8), (255, 255, 255), -1, cv2.LINE_AA)
        cv2.circle(canvas, (int(x), int(y)), int(1 + stride / 8), colour, -1, cv2.LINE_AA)
    return picture_address(canvas)
