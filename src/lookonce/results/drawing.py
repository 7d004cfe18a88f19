"""Drawing objects on an image, with lines and text in proportion to it."""

import colorsys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw

from lookonce.geometry import rotated
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import PERSON_POINTS, PERSON_SKELETON, Skeleton
from lookonce.geometry.masks import Mask
from lookonce.geometry.types import Array
from lookonce.results.fonts import drawable, font_for, load_font

Colour = tuple[int, int, int]  # BGR


@lru_cache(maxsize=1024)
def class_colour(number: int) -> Colour:
    """Return the colour of a class or a track. Steps of the golden angle keep neighbours far apart in hue."""
    hue = (0.6 + number * 0.381966) % 1
    saturation = 0.7 if number % 3 == 2 else 0.85
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, 0.97)
    return round(blue * 255), round(green * 255), round(red * 255)


def ink_on(colour: Colour) -> Colour:
    """Choose black or white for text on this colour."""
    brightness = 0.114 * colour[0] + 0.587 * colour[1] + 0.299 * colour[2]
    return (0, 0, 0) if brightness > 140 else (255, 255, 255)


@dataclass(frozen=True)
class Style:
    """How objects are drawn. Sizes are in pixels, and those that are not given follow the image's."""

    line_width: int | None = None
    font_size: int | None = None
    point_radius: int | None = None
    skeleton: Skeleton | None = None  # None for COCO's person, where there are as many points
    boxes: bool = True

    def line_and_font(self, canvas: Array) -> tuple[int, int]:
        """Return the line width and the font size for this canvas."""
        extent = sum(canvas.shape[:2]) / 2
        font_size = self.font_size or max(round(self.line_width * 6 if self.line_width else extent / 44), 10)
        return self.line_width or max(round(extent / 330), 1), font_size


def draw_objects(canvas: Array, objects: Instances, names: Mapping[int, str] | None, style: Style) -> None:
    """Draw objects in place on BGR pixels, earlier ones on top. Without `names` there are no captions."""
    line_width, font_size = style.line_and_font(canvas)
    colour_keys = objects.classes if objects.ids is None else objects.ids
    colours = [class_colour(key) for key in colour_keys.tolist()]
    corners = np.rint(objects.boxes).astype(int).tolist()
    if objects.masks is not None:
        for index in reversed(range(len(objects))):
            _tint(canvas, objects.masks[index], colours[index])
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
            draw_pose(canvas, objects.keypoints[index], style, line_width)
    if names is None:
        return

    places, captions = CaptionPlaces(canvas), []
    for index, number in enumerate(objects.classes.tolist()):
        before = "" if objects.ids is None else f"#{objects.ids[index]} "
        after = "" if objects.scores is None else f" {objects.scores[index]:.2f}"
        patch = _class_caption(before, names[number], number, after, font_size, colours[index])
        patch = patch[: canvas.shape[0], : canvas.shape[1]]
        captions.append((places.take(corners[index], patch, line_width), patch))
    for place, patch in reversed(captions):
        canvas[place] = patch


def draw_ranking(canvas: Array, ranking: Sequence[tuple[int, float]], names: Mapping[int, str], style: Style) -> None:
    """List classes with their probabilities in the top left corner, in at most half of the height."""
    _, font_size = style.line_and_font(canvas)
    top = 0
    for number, score in ranking:
        patch = _class_caption(f"{score:.2f} ", names[number], number, "", font_size, class_colour(number))
        if top and (score < 0.005 or top + len(patch) > len(canvas) / 2):
            break
        region = canvas[top : top + patch.shape[0], : patch.shape[1]]
        region[:] = patch[: region.shape[0], : region.shape[1]]
        top += patch.shape[0]


def _class_caption(before: str, name: str, number: int, after: str, size: int, colour: Colour) -> Array:
    """Render a class's name between two texts, or its number if no font has its letters."""
    return caption(f"{before}{drawable(name, number)}{after}", font_for(name) or "", size, colour)


def _tint(canvas: Array, mask: Mask, colour: Colour) -> None:
    if (part := canvas[mask.window.within()]).size:
        tinted = cv2.transform(part, np.column_stack([np.eye(3), colour]) / 2)
        np.copyto(part, tinted, where=mask.pixels()[: part.shape[0], : part.shape[1], None])


def draw_lines(canvas: Array, paths: Iterable[Array], colour: Colour, width: int, *, closed: bool = False) -> None:
    """Draw smooth polylines, each P × 2 in continuous pixel coordinates."""
    cv2.polylines(canvas, list(map(_in_sixteenths, paths)), closed, colour, width, cv2.LINE_AA, shift=4)


def draw_pose(canvas: Array, keypoints: Array, style: Style, line_width: int) -> None:
    """Draw one object's keypoints, K × 2 or K × 3, and the lines between those that are visible."""
    points = np.where(np.isfinite(keypoints[:, :2]), keypoints[:, :2], 0)  # a hidden one may be NaN
    visible = (keypoints[:, 2] > 0.5).tolist() if keypoints.shape[1] > 2 else [True] * len(points)
    default_skeleton = PERSON_SKELETON if len(points) == PERSON_POINTS else ()
    ends = _in_sixteenths(points).tolist()
    for first, second in default_skeleton if style.skeleton is None else style.skeleton:
        if (last := max(first, second)) < len(visible) and visible[first] and visible[second]:
            cv2.line(canvas, ends[first], ends[second], class_colour(last), line_width, cv2.LINE_AA, shift=4)
    radius = style.point_radius or line_width + 1
    for number, centre in enumerate(points.astype(int).tolist()):
        if visible[number]:
            cv2.circle(canvas, centre, radius, class_colour(number), -1, cv2.LINE_AA)


def _in_sixteenths(points: Array) -> Array:
    """Turn continuous coordinates into OpenCV's, which count from a pixel's centre, with `shift=4`."""
    return np.rint((points - 0.5) * 16).astype(np.int32)


class CaptionPlaces:
    """Remembers which pixels of a canvas captions cover."""

    def __init__(self, canvas: Array) -> None:
        self._height, self._width = canvas.shape[:2]
        self._covered = np.zeros((self._height, self._width), bool)

    def take(self, box: list[int], patch: Array, line_width: int) -> tuple[slice, slice]:
        """Place a caption at the corner of its box where it covers least of the others. Returns rows and columns."""
        x1, y1, x2, y2 = box
        height, width = patch.shape[:2]
        last_top, last_left = self._height - height, self._width - width
        tops = [y1 - height, y1, y2 - height, y2] if y1 >= height else [y1, y2 - height, y2]
        tops = [min(max(top, 0), last_top) for top in tops]
        lefts = [min(max(left, 0), last_left) for left in (x1 - line_width // 2, max(x2 - width, x1))]
        places = [np.s_[top : top + height, left : left + width] for top in tops for left in lefts]
        best = min(places, key=lambda place: np.count_nonzero(self._covered[place]))
        self._covered[best] = True
        return best


@lru_cache(maxsize=1024)
def caption(text: str, font_path: str, size: int, colour: Colour, ink: Colour | None = None) -> Array:
    """Render one line of text on a BGR patch of this colour. Without `ink` it is black or white."""
    font = load_font(font_path, size)
    margin = max(size // 4, 2)
    text = " ".join(text.split())
    image = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, round(size * 1.3)), colour)
    ImageDraw.Draw(image).text((margin, size), text, ink or ink_on(colour), font, anchor="ls")
    return np.asarray(image)
