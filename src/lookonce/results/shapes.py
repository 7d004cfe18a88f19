"""The masks and the keypoints of one image."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from lookonce.errors import UsageError
from lookonce.geometry.instances import object_column
from lookonce.geometry.masks import PixelMask, joined_outline
from lookonce.geometry.types import Array
from lookonce.results.arrays import TensorLike, tensor_like
from lookonce.results.rows import Rows

# Only the latest: a list of results would otherwise fill the memory as it is read.
_EXPANDED: "WeakKeyDictionary[Masks, Array]" = WeakKeyDictionary()


class Masks(Rows):
    """Each mask is kept small, and is expanded only by what is asked for. Index first to expand only some."""

    @property
    def compact(self) -> Array:
        """N `Mask` objects. Each has a `window` (left, top, right, bottom) and makes that window's `pixels()`."""
        return self._rows

    @property
    def data(self) -> TensorLike:
        """N × height × width, of 0 and 1, at the original image's size."""
        if (whole := _EXPANDED.get(self)) is None:
            _EXPANDED.clear()
            whole = np.zeros(self.shape, np.uint8)
            for plane, mask in zip(whole, self._rows, strict=True):
                plane[mask.window.within()] = mask.pixels()
            _EXPANDED[self] = whole
        return tensor_like(whole)

    @data.setter
    def data(self, rows: Array) -> None:
        if (planes := np.asarray(rows)).shape[1:] != tuple(self.orig_shape):
            raise UsageError(f"Masks are N × {self.orig_shape[0]} × {self.orig_shape[1]} here, not {planes.shape}.")
        _EXPANDED.pop(self, None)
        vars(self).pop("parts", None)
        vars(self).pop("xy", None)
        self._rows = object_column([PixelMask(plane > 0.5) for plane in planes])

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.orig_shape

    @cached_property
    def parts(self) -> list[list[Array]]:
        """For each object, a P × 2 outline of each of its parts, largest first."""
        return [mask.outlines() for mask in self._rows]

    @cached_property
    def xy(self) -> list[Array]:
        """For each object, one P × 2 polygon. The parts of a split object are joined by bridges of no width."""
        return list(map(joined_outline, self.parts))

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
