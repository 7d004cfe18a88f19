"""`lookonce zones`: one frame with a labelled grid, and with the lines and zones that are given."""

import math
from contextlib import closing
from itertools import islice

import cv2
import numpy as np

from lookonce.errors import DataError
from lookonce.geometry.polygons import in_pixels
from lookonce.geometry.types import Array
from lookonce.media.loaded import LoadedImage
from lookonce.media.output import free_image_path, write_image
from lookonce.media.sources import Input, open_source
from lookonce.options.modes import ZonesOptions
from lookonce.options.shapes import by_name
from lookonce.prediction.regions import Regions
from lookonce.results.drawing import Style, caption, draw_lines
from lookonce.results.overlay import draw_counting_line, draw_zone
from lookonce.results.result import file_stem
from lookonce.support.console import notice
from lookonce.support.files import new_run_folder
from lookonce.tracking.guides import Guides

_MOST_GRID_LINES = 20
_BLACK, _WHITE, _GREEN, _RED = (0, 0, 0), (255, 255, 255), (120, 230, 80), (90, 90, 245)


def zones(source: str, options: ZonesOptions) -> int:
    """Save the picture, print its path, and return the exit status."""
    image = _frame(source, options)
    canvas, style, shape = np.array(image.pixels, order="C"), Style(), image.shape
    step = _grid_step(max(shape))
    _draw_grid(canvas, step, style)
    guides = Guides(options, shape)
    for name, corners in guides.zones.items():
        draw_zone(canvas, corners, name, style)
    for name, ends in guides.lines.items():
        draw_counting_line(canvas, ends, name, style)
    for option, colour in (("mask", _RED), ("roi", _GREEN)):
        for name, points in by_name(getattr(options, option)).items():
            draw_zone(canvas, in_pixels(points, shape, shape), f"{name} ({option})" if name else option, style, colour)
    folder = new_run_folder(options.project, options.name, options.exist_ok, task="detect", mode="zones")
    path = free_image_path(folder, file_stem(image.name))
    write_image(path, _with_rulers(canvas, step))
    print(f"The frame is {shape[1]}×{shape[0]}, with x to the right and y downwards. It is drawn in {path}")
    notice("No model has looked at it, so nothing in it is blurred.")
    return 0


def _frame(source: str, options: ZonesOptions) -> LoadedImage:
    opened, read = open_source(source), Regions(options).read
    if opened.live:
        with closing(opened.live.rounds(1)) as rounds:
            [image] = next(islice(rounds, options.frame - 1, None))
        return read(Input(image.name, image))
    if (item := next(islice(opened.inputs, options.frame - 1, None), None)) is None:
        raise DataError(f"{source} has no frame {options.frame}. Give a lower one.")
    return read(item)


def _grid_step(length: int) -> int:
    """Choose the shortest round step that gives few enough lines."""
    power = 10 ** max(math.floor(math.log10(length / _MOST_GRID_LINES)), 0)
    return next(power * factor for factor in (1, 2, 5, 10) if length <= _MOST_GRID_LINES * power * factor)


def _draw_grid(canvas: Array, step: int, style: Style) -> None:
    """Draw white lines edged in black, which show on any picture, and let the picture shine through."""
    (height, width), lined = canvas.shape[:2], canvas.copy()
    lines = [np.array([(x, 0), (x, height)]) + 0.5 for x in range(step, width, step)]
    lines += [np.array([(0, y), (width, y)]) + 0.5 for y in range(step, height, step)]
    thickness = max(style.line_and_font(canvas)[0] // 2, 1)
    draw_lines(lined, [line + thickness for line in lines], _BLACK, thickness)
    draw_lines(lined, lines, _WHITE, thickness)
    cv2.addWeighted(canvas, 0.55, lined, 0.45, 0, dst=canvas)


def _with_rulers(canvas: Array, step: int) -> Array:
    """Number the grid below and to the right, so that the picture's own pixels keep their coordinates."""
    (height, width), size = canvas.shape[:2], max(round(step / 3.6), 10)
    sheet = cv2.copyMakeBorder(canvas, 0, 2 * size, 0, 4 * size, cv2.BORDER_CONSTANT, value=_WHITE)
    for x in range(0, width + 1, step):
        patch = caption(str(x), "", size, _WHITE)
        left = max(x - patch.shape[1] // 2, 0)
        sheet[height : height + len(patch), left : left + patch.shape[1]] = patch
    for y in range(0, height + 1, step):
        patch = caption(str(y), "", size, _WHITE)
        top = max(y - len(patch) // 2, 0)
        sheet[top : top + len(patch), width : width + patch.shape[1]] = patch
    return sheet
