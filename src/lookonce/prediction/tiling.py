"""Predicting on an image tile by tile, and once as a whole."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from lookonce.checkpoints.exported import Model
from lookonce.errors import UsageError
from lookonce.geometry.candidates import Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox, round_up
from lookonce.geometry.nms import nms
from lookonce.geometry.tiles import from_tile, join_tiles, tile_windows
from lookonce.geometry.types import Array, Shape

View: TypeAlias = tuple[Array, Letterbox]  # BGR pixels, and how they are fitted to the network
Found: TypeAlias = tuple[Instances, dict[str, float]]  # with the milliseconds that it took


def tile_side(model: Model, given: int | None) -> int | None:
    """What `tile=` comes to: the model's own if it is not given, and None for whole images."""
    if not (side := model.tile if given is None else given):
        return None
    if model.task == "classify":
        raise UsageError("A classifier judges whole images. Leave out tile.")
    if side < 2 * model.largest_stride:
        raise UsageError(f"tile={side} is too small: give at least {2 * model.largest_stride}, or 0 for no tiles.")
    return round_up(side, model.largest_stride)


def input_sides(model: Model, given: tuple[int, ...] | None, tile: int | None) -> tuple[int, ...]:
    """What `imgsz=` comes to. Tiles keep their resolution, or take the one at which the model has learnt them."""
    if given or not tile:
        return given or model.size
    side = round(tile * min(model.size) / model.tile) if model.tile else tile
    if not model.is_dynamic and side != min(model.size):
        raise UsageError(
            f"This model was exported for tile={model.tile or min(model.size)} only. Give that, or export it again "
            "with another imgsz or with dynamic=True."
        )
    return (side, side) if model.is_dynamic else model.size


@dataclass(frozen=True)
class Tiling:
    side: int
    size: Shape  # of the network's input, which a full tile is scaled to fit
    stride: int
    is_rectangular: bool
    selection: Selection  # its limit is for each tile
    limit: int | None  # for the image

    def find(self, pixels: Array, look: Callable[[Iterable[View]], Iterator[Found]]) -> Found:
        shape = pixels.shape[:2]
        windows = tile_windows(shape, self.side)
        # A tile that the image does not fill keeps the scale of one that it does.
        height, width = (max(round(side * min(self.size) / self.side), 1) for side in windows[0].shape)
        padded = (round_up(height, self.stride), round_up(width, self.stride)) if self.is_rectangular else self.size
        views = ((pixels[window.within()], Letterbox(windows[0].shape, (height, width), padded)) for window in windows)
        whole = (pixels, Letterbox.fit(shape, self.size, self.stride, rectangular=self.is_rectangular))
        found, speeds = zip(*look(chain(views, [whole] * (len(windows) > 1))), strict=True)
        objects, started = found[0], time.perf_counter()
        if len(windows) > 1:
            objects = self._suppressed(join_tiles(list(map(from_tile, found, windows)), windows, found[-1], shape))
        speed = {part: sum(own[part] for own in speeds) for part in speeds[0]}
        speed["postprocess"] += 1000 * (time.perf_counter() - started)
        return objects[: self.limit], speed

    def _suppressed(self, objects: Instances) -> Instances:
        """So that `iou` and `agnostic_nms` hold across the views too."""
        groups = objects.classes * (not self.selection.agnostic)
        boxes = objects.boxes if objects.rotated is None else objects.rotated
        kept = np.ones(len(objects), bool)
        for members in _meeting(objects.boxes, self.side):
            members = members[kept[members]]
            survivors = nms(boxes[members], groups[members], self.selection.iou, len(members))
            kept[np.delete(members, survivors)] = False
        return objects[kept]


def _meeting(corners: Array, side: int) -> Iterator[Array]:
    """For each square of a grid, the rows that reach into it. NMS over a whole image would take their count squared."""
    cells = (corners // side).astype(int)
    for row in range(cells[:, 1].min(initial=0), cells[:, 3].max(initial=0) + 1):
        band = np.flatnonzero((cells[:, 1] <= row) & (row <= cells[:, 3]))
        for column in range(cells[band, 0].min(initial=0), cells[band, 2].max(initial=0) + 1):
            yield band[(cells[band, 0] <= column) & (column <= cells[band, 2])]
