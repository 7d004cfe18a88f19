"""Drawing objects on a picture, with lines and text in proportion to it."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from lookonce.geometry import rotated
from lookonce.geometry.boxes import intersection
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import PERSON_POINTS, PERSON_SKELETON, Skeleton
from lookonce.geometry.masks import Mask
from lookonce.geometry.types import Array
from lookonce.results.fonts import font_for, load_font

Colour = tuple[int, int, int]  # BGR


def class_colour(number: int) -> Colour:
    """Steps of the golden angle keep neighbouring classes far apart in hue."""
    red, green, blue = colorsys.hsv_to_rgb((0.6 + number * 0.381966) % 1, 0.85 - 0.15 * (number % 3 == 2), 0.97)
    return round(blue * 255), round(green * 255), round(red * 255)


@dataclass(frozen=True)
class Style:
    """Sizes that are not given follow the picture's."""

    line_width: int | None = None
    font_size: int | None = None
    point_radius: int | None = None
    skeleton: Skeleton | None = None  # None for COCO's person, where there are as many points
    boxes: bool = True

    def line_and_font(self, canvas: Array) -> tuple[int, int]:
        extent = sum(canvas.shape[:2]) / 2
        font_size = self.font_size or max(round(self.line_width * 6 if self.line_width else extent / 44), 10)
        return self.line_width or max(round(extent / 330), 1), font_size


def draw_objects(canvas: Array, objects: Instances, names: Mapping[int, str] | None, style: Style) -> None:
    """Draw in place on BGR pixels. Without `names` there are no captions. Earlier objects end up on top."""
    line_width, font_size = style.line_and_font(canvas)
    colours = list(map(class_colour, (objects.classes if objects.ids is None else objects.ids).tolist()))
    corners = np.rint(objects.boxes).astype(int).tolist()
    for index in reversed(range(len(objects))) if objects.masks is not None else ():
        _tint(canvas, objects.masks[index], colours[index])  # type: ignore[index]
    for index in reversed(range(len(objects))):
        x1, y1, x2, y2 = corners[index]
        outlines = [] if objects.polygons is None else objects.polygons[index]
        if objects.rotated is not None:
            outlines = list(rotated.corners(objects.rotated[index : index + 1]))
        if style.boxes and outlines:
            draw_lines(canvas, outlines, colours[index], line_width, closed=True)
        elif style.boxes:
            cv2.rectangle(canvas, (x1, y1), (x2 - 1, y2 - 1), colours[index], line_width)
        if objects.keypoints is not None:
            _draw_pose(canvas, objects.keypoints[index], style, line_width)
    if names is None:
        return

    patches, taken = [], np.zeros((len(objects), 4))
    for index, number in enumerate(objects.classes.tolist()):
        before = "" if objects.ids is None else f"#{objects.ids[index]} "
        after = "" if objects.scores is None else f" {objects.scores[index]:.2f}"
        patch = _class_caption(before, names[number], number, after, font_size, colours[index])
        patch = patch[: canvas.shape[0], : canvas.shape[1]]
        taken[index] = _free_place(corners[index], patch, canvas, taken[:index], line_width)
        patches.append(patch)
    for patch, (left, top, right, bottom) in zip(patches[::-1], taken[::-1].astype(int), strict=True):
        canvas[top:bottom, left:right] = patch


def draw_ranking(canvas: Array, ranking: Sequence[tuple[int, float]], names: Mapping[int, str], style: Style) -> None:
    """Classes with their probabilities, in the top left corner. They leave most of a small picture free."""
    font_size, top = style.line_and_font(canvas)[1], 0
    for number, score in ranking:
        patch = _class_caption(f"{score:.2f} ", names[number], number, "", font_size, class_colour(number))
        if top and (score < 0.005 or top + len(patch) > len(canvas) / 2):
            break
        place = canvas[top : top + patch.shape[0], : patch.shape[1]]
        place[:], top = patch[: place.shape[0], : place.shape[1]], top + patch.shape[0]


def _class_caption(before: str, name: str, number: int, after: str, size: int, colour: Colour) -> Array:
    font = font_for(name)
    return caption(f"{before}{number if font is None else name}{after}", font or "", size, colour)


def _tint(canvas: Array, mask: Mask, colour: Colour) -> None:
    if (part := canvas[mask.window.within()]).size:
        tinted = cv2.transform(part, np.column_stack([np.eye(3), colour]) / 2)
        np.copyto(part, tinted, where=mask.pixels()[: part.shape[0], : part.shape[1], None])


def draw_lines(canvas: Array, paths: Iterable[Array], colour: Colour, width: int, *, closed: bool = False) -> None:
    sixteenths = [np.rint((path - 0.5) * 16).astype(np.int32) for path in paths]
    cv2.polylines(canvas, sixteenths, closed, colour, width, cv2.LINE_AA, shift=4)


def _draw_pose(canvas: Array, keypoints: Array, style: Style, line_width: int) -> None:
    seen, points = np.min(keypoints[:, 2:], axis=1, initial=1) > 0.5, keypoints[:, :2]
    usual = PERSON_SKELETON if len(points) == PERSON_POINTS else ()
    for pair in map(list, usual if style.skeleton is None else style.skeleton):
        if max(pair) < len(seen) and seen[pair].all():
            draw_lines(canvas, [points[pair]], class_colour(max(pair)), line_width)
    for number in np.flatnonzero(seen).tolist():
        centre, radius = points[number].astype(int).tolist(), style.point_radius or line_width + 1
        cv2.circle(canvas, centre, radius, class_colour(number), -1, cv2.LINE_AA)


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
