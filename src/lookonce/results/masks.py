"""The instance masks of one image."""

import math
import mmap
import sys
import weakref
from functools import partial
from typing import Any

import numpy as np

from lookonce.errors import UsageError
from lookonce.geometry.instances import object_column
from lookonce.geometry.masks import Mask, PixelMask, Window, joined_outline
from lookonce.geometry.types import Array, Shape
from lookonce.results.arrays import ResultView, TensorLike, lend
from lookonce.results.part import ResultPart

_SPARSE_FROM = 256 << 20  # bytes
# Only the latest `data` array is kept for its next use, or a list of results would fill the memory as it is read.
_LATEST: "weakref.WeakKeyDictionary[Masks, Array]" = weakref.WeakKeyDictionary()


class _EditableMask:
    """One object's compact mask, which follows what users write to the `data` arrays that hold it.

    There may be several such arrays: `masks[0].data` can still be in use when `masks.data` is made.
    """

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._outlines: tuple[list[Array], Array] | None = None
        self._bitmaps: list[Array] = []  # height × width each: this mask in each array that is in use
        self._location: tuple[weakref.ref[Array], int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _EditableMask, (self.current(),)

    def current(self) -> Mask:
        """Return the mask with every change to its bitmaps, and bring each bitmap up to date with the others."""
        if edited := [bitmap for bitmap in self._bitmaps if self._differs_from(bitmap)]:
            height, width = edited[0].shape
            before = self._mask.over(Window(0, 0, width, height))
            flipped = np.logical_or.reduce([(bitmap != 0) != before for bitmap in edited])
            after = before ^ flipped
            for bitmap in self._bitmaps:
                np.copyto(bitmap, after, where=(bitmap != 0) != after)
            self._mask, self._outlines = PixelMask(after), None
        return self._mask

    def _differs_from(self, bitmap: Array) -> bool:
        inside = bitmap[self._mask.window.within()] != 0
        is_drawn_outside = bool(np.count_nonzero(bitmap) > np.count_nonzero(inside))
        return is_drawn_outside or not np.array_equal(inside, self._mask.pixels())

    def outlines(self) -> tuple[list[Array], Array]:
        """Return the outline of each part, and the one polygon that joins them."""
        mask = self.current()
        if self._outlines is None:
            parts = mask.outlines()
            self._outlines = parts, joined_outline(parts)
        return self._outlines

    def location(self) -> tuple[Array | None, int]:
        """Return the latest `data` array that holds this mask, if it is still in use, and the mask's index there."""
        if len(self._bitmaps) > 1:
            self.current()
        if self._location is None:
            return None, 0
        array, index = self._location
        return array(), index

    def expand(self, bitmap: Array, whole: Array, index: int) -> None:
        """Draw the mask on an empty bitmap, which is `whole[index]`, and follow that from now on."""
        mask = self.current()
        bitmap[mask.window.within()] = pixels = mask.pixels()
        self._mask = PixelMask(pixels, mask.window.left, mask.window.top)
        self._bitmaps = [*self._bitmaps, bitmap]
        self._location = weakref.ref(whole), index

    def release(self, bitmap: Array) -> None:
        """Keep what was written to a bitmap, and stop following it."""
        self.current()
        self._bitmaps = [other for other in self._bitmaps if other is not bitmap]


def _empty_bitmaps(shape: tuple[int, ...]) -> Array:
    """Make zeros of which only the pages that are drawn on take memory.

    On Linux, NumPy asks for pages of 2 MB. That is quicker for a few masks, but fills the memory with many small ones.
    """
    if sys.platform == "linux" and (size := math.prod(shape)) >= _SPARSE_FROM:
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8).reshape(shape)
    return np.zeros(shape, np.uint8)


def _release(masks: list[_EditableMask], bitmaps: list[Array]) -> None:
    for mask, bitmap in zip(masks, bitmaps, strict=True):
        mask.release(bitmap)


class Masks(ResultPart):
    """The instance masks of one image, in the order of its boxes.

    Masks are stored compactly, and `data` expands them to the original image's size. Index first, as in
    `masks[0].data`, to expand only some. Polygons are in the original image's pixels, from its top left corner, and run
    through the centres of a mask's outermost pixels.

    Example:
        >>> result = YOLO("yolov8n-seg.pt")("street.jpg")[0]
        >>> areas = result.masks.data.sum(axis=(1, 2))
        >>> polygon = result.masks.xy[areas.argmax()]
    """

    def __init__(self, rows: Array, orig_shape: Shape) -> None:
        editable = [row if isinstance(row, _EditableMask) else _EditableMask(row) for row in rows]
        super().__init__(object_column(editable), orig_shape)

    @property
    def compact(self) -> Array:
        """N `Mask` objects. Each has a `window` (left, top, right, bottom) and makes that window's `pixels()`."""
        return object_column([mask.current() for mask in self._rows])

    @property
    def data(self) -> TensorLike:
        """N × height × width bytes of 0 and 1, at the original image's size. Writing to it changes the masks.

        Raises:
            UsageError: If an array of another height or width is assigned.
        """
        whole = self._already_expanded()
        return (self._expand() if whole is None else whole).view(ResultView)

    @data.setter
    def data(self, rows: Array) -> None:
        if (bitmaps := np.asarray(rows)).shape[1:] != tuple(self.orig_shape):
            raise UsageError(f"Masks are N × {self.orig_shape[0]} × {self.orig_shape[1]} here, not {bitmaps.shape}.")
        _LATEST.pop(self, None)
        self._rows = object_column([_EditableMask(PixelMask(bitmap > 0.5)) for bitmap in bitmaps])

    def _already_expanded(self) -> Array | None:
        """Return the array in use that holds all these masks in order, if there is one."""
        locations = [mask.location() for mask in self._rows]
        whole, first = locations[0] if locations else (None, 0)
        in_order = all(array is whole and index == first + row for row, (array, index) in enumerate(locations))
        return whole[first : first + len(self)] if whole is not None and in_order else None

    def _expand(self) -> Array:
        _LATEST.clear()
        storage = _empty_bitmaps(self.shape)
        masks, bitmaps = list(self._rows), list(storage)
        whole = _LATEST[self] = lend(storage, partial(_release, masks, bitmaps))
        for index, mask in enumerate(masks):
            mask.expand(bitmaps[index], whole, index)
        return whole

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `data`, without expanding it."""
        return len(self), *self.orig_shape

    @property
    def parts(self) -> list[list[Array]]:
        """For each object, a P × 2 outline of each of its parts, largest first."""
        return [mask.outlines()[0] for mask in self._rows]

    @property
    def xy(self) -> list[Array]:
        """For each object, one P × 2 polygon. The parts of a split object are joined by bridges of no width."""
        return [mask.outlines()[1] for mask in self._rows]

    @property
    def xyn(self) -> list[Array]:
        """For each object, the P × 2 polygon of `xy`, divided by the image's width and height."""
        return list(map(self._normalized, self.xy))

    def __repr__(self) -> str:
        return f"Masks of shape {self.shape}"
