"""Predicts on an image tile by tile and once as a whole, and merges the objects."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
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

View: TypeAlias = tuple[Array, Letterbox]  # the BGR pixels of a tile or the whole image, and their letterbox
TimedObjects: TypeAlias = tuple[Instances, dict[str, float]]  # with the milliseconds of each step


def tile_side(model: Model, given: int | None) -> int | None:
    """Resolve the option `tile` to a tile's side, or None for whole images. It defaults to the model's own."""
    side = model.tile if given is None else given
    if not side:
        return None
    if model.task == "classify":
        raise UsageError("A classifier classifies whole images. Leave out tile.")
    if side < 2 * model.largest_stride:
        raise UsageError(f"tile={side} is too small: give at least {2 * model.largest_stride}, or 0 for no tiles.")
    return round_up(side, model.largest_stride)


def input_sides(model: Model, given: tuple[int, ...] | None, tile: int | None) -> tuple[int, ...]:
    """Resolve the option `imgsz`. By default, tiles keep their resolution, or are scaled as they were in training."""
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
    """The settings of tiled prediction."""

    side: int
    size: Shape  # of the network's input, which a full tile is scaled to fit
    stride: int
    is_rectangular: bool
    selection: Selection  # its limit is for each tile
    limit: int | None  # for the image

    def predict(self, pixels: Array, predict_views: Callable[[Iterable[View]], Iterator[TimedObjects]]) -> TimedObjects:
        """Find the objects in a BGR image, in its own pixels. `predict_views` runs the network on each view."""
        shape = pixels.shape[:2]
        windows = tile_windows(shape, self.side)
        # A tile that the image does not fill keeps the scale of one that it does.
        height, width = (max(round(side * min(self.size) / self.side), 1) for side in windows[0].shape)
        padded = (round_up(height, self.stride), round_up(width, self.stride)) if self.is_rectangular else self.size
        letterbox = Letterbox(windows[0].shape, (height, width), padded)
        views = [(pixels[window.within()], letterbox) for window in windows]
        if len(windows) > 1:
            views.append((pixels, Letterbox.fit(shape, self.size, self.stride, rectangular=self.is_rectangular)))
        found, speeds = zip(*predict_views(views), strict=True)
        started = time.perf_counter()
        objects = found[0]
        if len(windows) > 1:
            in_tiles = list(map(from_tile, found, windows))
            objects = self._nms(join_tiles(in_tiles, windows, found[-1], shape))
        speed = {part: sum(own[part] for own in speeds) for part in speeds[0]}
        speed["postprocess"] += 1000 * (time.perf_counter() - started)
        return objects[: self.limit], speed

    def _nms(self, objects: Instances) -> Instances:
        """Apply NMS to the merged objects, so that `iou` and `agnostic_nms` hold across tiles too."""
        groups = np.zeros_like(objects.classes) if self.selection.agnostic else objects.classes
        boxes = objects.boxes if objects.rotated is None else objects.rotated
        kept = np.ones(len(objects), bool)
        for members in _boxes_by_grid_cell(objects.boxes, self.side):
            members = members[kept[members]]
            survivors = nms(boxes[members], groups[members], self.selection.iou, len(members))
            kept[np.delete(members, survivors)] = False
        return objects[kept]


def _boxes_by_grid_cell(corners: Array, side: int) -> Iterator[Array]:
    """Yield, for each cell of a grid, the indices of the xyxy boxes that reach into it.

    NMS runs cell by cell, since over a whole image its time would grow with the square of the number of boxes.
    """
    cells = (corners // side).astype(int)
    for row in range(cells[:, 1].min(initial=0), cells[:, 3].max(initial=0) + 1):
        band = np.flatnonzero((cells[:, 1] <= row) & (row <= cells[:, 3]))
        for column in range(cells[band, 0].min(initial=0), cells[band, 2].max(initial=0) + 1):
            yield band[(cells[band, 0] <= column) & (column <= cells[band, 2])]
