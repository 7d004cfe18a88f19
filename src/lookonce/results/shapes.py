"""The masks and the keypoints of one image."""

import weakref
from functools import partial
from typing import Any

import numpy as np

from lookonce.errors import UsageError
from lookonce.geometry.instances import object_column
from lookonce.geometry.masks import Mask, PixelMask, joined_outline
from lookonce.geometry.types import Array, Shape
from lookonce.results.arrays import ResultView, TensorLike, lend
from lookonce.results.rows import Rows

# Only the latest is kept for its next use: a list of results would otherwise fill the memory as it is read.
_LATEST: "weakref.WeakKeyDictionary[Masks, Array]" = weakref.WeakKeyDictionary()


class _EditableMask:
    """One object's mask. While it is a plane of a `data` array, that plane is the truth, since users write to it."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._outlines: tuple[list[Array], Array] | None = None
        self._plane: Array | None = None
        self._place: tuple[weakref.ref[Array], int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _EditableMask, (self.current(),)

    def current(self) -> Mask:
        if (plane := self._plane) is not None:
            packed = PixelMask(plane)
            if packed.window != self._mask.window or not np.array_equal(packed.pixels(), self._mask.pixels()):
                self._mask, self._outlines = packed, None
        return self._mask

    def outlines(self) -> tuple[list[Array], Array]:
        """The outline of each part, and the one polygon that joins them."""
        mask = self.current()
        if self._outlines is None:
            parts = mask.outlines()
            self._outlines = parts, joined_outline(parts)
        return self._outlines

    def place(self) -> tuple[Array | None, int]:
        """The `data` array that holds this mask, if there is one, and its index there."""
        return (self._place[0](), self._place[1]) if self._place else (None, 0)

    def expand(self, plane: Array, whole: Array, index: int) -> None:
        mask = self.current()
        plane[mask.window.within()] = pixels = mask.pixels()
        self._mask = PixelMask(pixels, mask.window.left, mask.window.top)
        self._plane, self._place = plane, (weakref.ref(whole), index)

    def release(self, plane: Array) -> None:
        """Keep what was written to the plane, and let go of it."""
        if self._plane is plane:
            self.current()
            self._plane = self._place = None


def _release(masks: list[_EditableMask], planes: list[Array]) -> None:
    for mask, plane in zip(masks, planes, strict=True):
        mask.release(plane)


class Masks(Rows):
    """Each mask is kept small, and is expanded only by what is asked for. Index first to expand only some."""

    def __init__(self, rows: Array, orig_shape: Shape) -> None:
        editable = [row if isinstance(row, _EditableMask) else _EditableMask(row) for row in rows]
        super().__init__(object_column(editable), orig_shape)

    @property
    def compact(self) -> Array:
        """N `Mask` objects. Each has a `window` (left, top, right, bottom) and makes that window's `pixels()`."""
        return object_column([mask.current() for mask in self._rows])

    @property
    def data(self) -> TensorLike:
        """N × height × width, of 0 and 1, at the original image's size. Writing to it changes the masks."""
        whole = self._already_expanded()
        return (self._expand() if whole is None else whole).view(ResultView)

    @data.setter
    def data(self, rows: Array) -> None:
        if (planes := np.asarray(rows)).shape[1:] != tuple(self.orig_shape):
            raise UsageError(f"Masks are N × {self.orig_shape[0]} × {self.orig_shape[1]} here, not {planes.shape}.")
        _LATEST.pop(self, None)
        self._rows = object_column([_EditableMask(PixelMask(plane > 0.5)) for plane in planes])

    def _already_expanded(self) -> Array | None:
        places = [mask.place() for mask in self._rows]
        whole, first = places[0] if places else (None, 0)
        in_order = all(array is whole and index == first + row for row, (array, index) in enumerate(places))
        return whole[first : first + len(self)] if whole is not None and in_order else None

    def _expand(self) -> Array:
        _LATEST.clear()
        storage = np.zeros(self.shape, np.uint8)
        masks, planes = list(self._rows), list(storage)
        whole = _LATEST[self] = lend(storage, partial(_release, masks, planes))
        for index, mask in enumerate(masks):
            mask.expand(planes[index], whole, index)
        return whole

    @property
    def shape(self) -> tuple[int, ...]:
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
        return list(map(self._in_fractions, self.xy))

    def __repr__(self) -> str:
        return f"Masks of shape {self.shape}"


class Keypoints(Rows):
    """`data` is N × K × 2 or 3: x and y in the original image's pixels, and the chance that the point is there."""

    @property
    def has_visible(self) -> bool:
        return self.shape[2] == 3

    @property
    def xy(self) -> TensorLike:
        return self.data[..., :2]

    @property
    def xyn(self) -> TensorLike:
        return self._in_fractions(self.xy)

    @property
    def conf(self) -> TensorLike | None:
        return self.data[..., 2] if self.has_visible else None
