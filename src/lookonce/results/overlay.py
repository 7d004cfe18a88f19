"""What tracking draws beside the objects: trails, the counting lines and zones, and the counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from lookonce.geometry.types import Array
from lookonce.results.drawing import Colour, Style, caption, class_colour, draw_lines
from lookonce.results.fonts import with_font

_GUIDE_COLOUR = (40, 220, 255)


@dataclass(frozen=True, slots=True)
class Overlay:
    """The trails, lines and zones of one frame, each P × 2 in its pixels."""

    trails: Mapping[int, Array]  # by track: the latest centres, oldest first
    lines: Mapping[str, Array]  # by name
    zones: Mapping[str, Array]
    # By line or zone, class name and kind. Under "" are those of a line and a zone without names.
    counts: Mapping[str, Mapping[str, Mapping[str, int]]]

    def draw_trails(self, canvas: Array, tracks: list[int], style: Style) -> None:
        """Draw the trails of these track ids, in place."""
        for track in self.trails.keys() & tracks:
            draw_lines(canvas, [self.trails[track]], class_colour(track), style.line_and_font(canvas)[0])

    def draw_counts(self, canvas: Array, style: Style) -> None:
        """Draw the zones, the lines and, in the bottom left corner, the counts."""
        is_named = "" not in self.counts
        for name, corners in self.zones.items():
            draw_zone(canvas, corners, name if is_named else "", style)
        for name, ends in self.lines.items():
            draw_counting_line(canvas, ends, name if is_named else "", style)
        texts = [
            f"{name}{name and ', '}{class_name}: " + ", ".join(f"{amount} {kind}" for kind, amount in totals.items())
            for name, by_class in self.counts.items()
            for class_name, totals in by_class.items()
        ]
        bottom = len(canvas)
        for text in reversed(texts):
            if bottom > 0:
                bottom -= draw_label(canvas, text, (0, bottom), style, above=True)


def draw_zone(canvas: Array, corners: Array, name: str, style: Style, colour: Colour = _GUIDE_COLOUR) -> None:
    """Draw a polygon, with its name at the corner that is nearest the top left."""
    draw_lines(canvas, [corners], colour, style.line_and_font(canvas)[0], closed=True)
    if name:
        draw_label(canvas, name, corners[corners.sum(axis=1).argmin()], style, colour)


def draw_counting_line(canvas: Array, ends: Array, name: str, style: Style) -> None:
    """Draw the line between 2 × 2 `ends`, with an arrow that points the way in."""
    line_width, font_size = style.line_and_font(canvas)
    draw_lines(canvas, [ends], _GUIDE_COLOUR, line_width)
    x, y = ends[1] - ends[0]
    middle = ends.mean(axis=0)
    tip = middle + np.array([-y, x]) * 1.5 * font_size / np.hypot(x, y)
    start, end = middle.astype(int).tolist(), tip.astype(int).tolist()
    cv2.arrowedLine(canvas, start, end, _GUIDE_COLOUR, line_width, cv2.LINE_AA, tipLength=0.4)
    if name:
        draw_label(canvas, name, ends[0], style, above=True)


def draw_label(
    canvas: Array,
    text: str,
    point: Array | tuple[float, float],
    style: Style,
    colour: Colour = _GUIDE_COLOUR,
    *,
    above: bool = False,
) -> int:
    """Write text to the right of a point, and below or `above` it, moved into the canvas. Returns its height."""
    patch = caption(*with_font(text), style.line_and_font(canvas)[1], colour)[: len(canvas), : canvas.shape[1]]
    height, width = patch.shape[:2]
    left = int(np.clip(point[0], 0, canvas.shape[1] - width))
    top = int(np.clip(point[1] - above * height, 0, len(canvas) - height))
    canvas[top : top + height, left : left + width] = patch
    return height
