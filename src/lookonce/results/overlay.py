"""What tracking draws beside the objects: trails, the counting line and polygon, and the counts."""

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
    trails: Mapping[int, Array]  # by track: the latest centres, oldest first
    line: tuple[float, ...] | None
    zone: tuple[float, ...] | None

    def draw_trails(self, canvas: Array, tracks: list[int], style: Style) -> None:
        for track in self.trails.keys() & tracks:
            draw_lines(canvas, [self.trails[track]], class_colour(track), style.line_and_font(canvas)[0])

    def draw_counts(self, canvas: Array, counts: Mapping[str, Mapping[str, int]], style: Style) -> None:
        (line_width, font_size), bottom = style.line_and_font(canvas), len(canvas)
        if self.zone:
            draw_lines(canvas, [np.reshape(self.zone, (-1, 2))], _GUIDE_COLOUR, line_width, closed=True)
        if self.line:
            draw_lines(canvas, [ends := np.reshape(self.line, (2, 2))], _GUIDE_COLOUR, line_width)
            (x, y), middle = ends[1] - ends[0], ends.mean(axis=0)
            tip = middle + np.array([-y, x]) * 1.5 * font_size / np.hypot(x, y)  # the way in
            start, end = (point.astype(int).tolist() for point in (middle, tip))
            cv2.arrowedLine(canvas, start, end, _GUIDE_COLOUR, line_width, cv2.LINE_AA, tipLength=0.4)
        for name, figures in reversed(list(counts.items())):
            font = font_for(name)
            text = f"{'?' if font is None else name}: " + ", ".join(
                f"{amount} {part}" for part, amount in figures.items()
            )
            patch = caption(text, font or "", font_size, _GUIDE_COLOUR)[:, : canvas.shape[1]]
            if (bottom := bottom - len(patch)) >= 0:
                canvas[bottom : bottom + len(patch), : patch.shape[1]] = patch
