"""Drawing objects on a picture, with lines and text in proportion to it."""

import colorsys
from collections.abc import Mapping
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from lookonce.geometry.boxes import intersection
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.results.fonts import font_for, load_font

Colour = tuple[int, int, int]  # BGR


def class_colour(number: int) -> Colour:
    """Steps of the golden angle keep neighbouring classes far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb((0.6 + number * 0.381966) % 1, 0.85 - 0.15 * (number % 3 == 2), 0.97)
    return round(blue * 255), round(green * 255), round(red * 255)


def draw_objects(
    canvas: Array,
    objects: Instances,
    names: Mapping[int, str] | None,
    line_width: int | None = None,
    font_size: int | None = None,
) -> None:
    """Draw in place on BGR pixels. Without `names` there are no captions. Earlier objects end up on top."""
    extent = sum(canvas.shape[:2]) / 2
    font_size = font_size or max(round(line_width * 6 if line_width else extent / 44), 10)
    line_width = line_width or max(round(extent / 330), 1)
    corners = np.rint(objects.boxes).astype(int).tolist()
    for index in reversed(range(len(objects))):
        colour = class_colour(int(objects.classes[index]))
        x1, y1, x2, y2 = corners[index]
        outlines = [] if objects.polygons is None else objects.polygons[index]
        outlines = outlines or [np.array([(x1, y1), (x2 - 1, y1), (x2 - 1, y2 - 1), (x1, y2 - 1)])]
        cv2.polylines(canvas, [np.rint(outline).astype(np.int32) for outline in outlines], True, colour, line_width)
        for x, y, labelled in [] if objects.keypoints is None else objects.keypoints[index].tolist():
            if labelled:
                cv2.circle(canvas, (round(x), round(y)), line_width + 1, colour, -1, cv2.LINE_AA)
    if names is None:
        return

    patches, taken = [], np.zeros((len(objects), 4))
    for index, number in enumerate(objects.classes.tolist()):
        font = font_for(names[number])
        text = names[number] if font is not None else str(number)
        text += "" if objects.scores is None else f" {objects.scores[index]:.2f}"
        patch = caption(text, font or "", font_size, class_colour(number))[: canvas.shape[0], : canvas.shape[1]]
        taken[index] = _free_place(corners[index], patch, canvas, taken[:index], line_width)
        patches.append(patch)
    for patch, (left, top, right, bottom) in zip(patches[::-1], taken[::-1].astype(int), strict=True):
        canvas[top:bottom, left:right] = patch


def _free_place(box: list[int], patch: Array, canvas: Array, taken: Array, line_width: int) -> Array:
    """Of the places at the box's corners, inside the picture, the first that covers least of other captions."""
    x1, y1, x2, y2 = box
    height, width = patch.shape[:2]
    tops = ([y1 - height] if y1 >= height else []) + [y1, y2 - height, y2]
    starts = np.array([(left, top) for top in tops for left in (x1 - line_width // 2, max(x2 - width, x1))])
    starts = np.clip(starts, 0, (canvas.shape[1] - width, canvas.shape[0] - height))
    places = np.hstack([starts, starts + np.array([width, height])])
    return places[intersection(places, taken).sum(axis=1).argmin()]


@lru_cache(maxsize=1024)
def caption(text: str, font_path: str, size: int, colour: Colour) -> Array:
    font = load_font(font_path, size)
    margin, text = max(size // 4, 2), " ".join(text.split())
    image = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, round(size * 1.3)), colour)
    brightness = 0.114 * colour[0] + 0.587 * colour[1] + 0.299 * colour[2]
    ImageDraw.Draw(image).text((margin, size), text, "black" if brightness > 140 else "white", font, anchor="ls")
    return np.asarray(image)
