"""What tracking draws beside the objects: trails, the counting line and zone, and the counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from lookonce.geometry.types import Array
from lookonce.results.drawing import Style, caption, class_colour, draw_lines
from lookonce.results.fonts import font_for

_GUIDE_COLOUR = (40, 220, 255)


@dataclass(frozen=True, slots=True)
class Overlay:
    """The trails, line and zone of one frame, in its pixels. The line and the zone are x1, y1, x2, y2 and so on."""

    trails: Mapping[int, Array]  # by track: the latest centres, oldest first
    line: tuple[float, ...] | None
    zone: tuple[float, ...] | None

    def draw_trails(self, canvas: Array, tracks: list[int], style: Style) -> None:
        """Draw the trails of these track ids, in place."""
        for track in self.trails.keys() & tracks:
            draw_lines(canvas, [self.trails[track]], class_colour(track), style.line_and_font(canvas)[0])

    def draw_counts(self, canvas: Array, counts: Mapping[str, Mapping[str, int]], style: Style) -> None:
        """Draw the zone, the line and, in the bottom left corner, the counts."""
        line_width, font_size = style.line_and_font(canvas)
        if self.zone:
            draw_lines(canvas, [np.reshape(self.zone, (-1, 2))], _GUIDE_COLOUR, line_width, closed=True)
        if self.line:
            _draw_counting_line(canvas, np.reshape(self.line, (2, 2)), line_width, font_size)
        bottom = len(canvas)
        for name, totals in reversed(list(counts.items())):
            font = font_for(name)
            figures = ", ".join(f"{amount} {kind}" for kind, amount in totals.items())
            text = f"{'?' if font is None else name}: {figures}"
            patch = caption(text, font or "", font_size, _GUIDE_COLOUR)[:, : canvas.shape[1]]
            bottom -= len(patch)
            if bottom >= 0:
                canvas[bottom : bottom + len(patch), : patch.shape[1]] = patch


def _draw_counting_line(canvas: Array, ends: Array, line_width: int, font_size: int) -> None:
    """Draw the line between 2 × 2 `ends`, with an arrow that points the way in."""
    draw_lines(canvas, [ends], _GUIDE_COLOUR, line_width)
    x, y = ends[1] - ends[0]
    middle = ends.mean(axis=0)
    tip = middle + np.array([-y, x]) * 1.5 * font_size / np.hypot(x, y)
    start, end = middle.astype(int).tolist(), tip.astype(int).tolist()
    cv2.arrowedLine(canvas, start, end, _GUIDE_COLOUR, line_width, cv2.LINE_AA, tipLength=0.4)
