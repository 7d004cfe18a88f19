"""The masks and the keypoints of one image."""

from functools import cached_property

import numpy as np

from lookonce.geometry.masks import joined_outline
from lookonce.geometry.types import Array
from lookonce.results.arrays import TensorLike, tensor_like
from lookonce.results.rows import Rows


class Masks(Rows):
    """Each mask is kept small, and is expanded only by what is asked for. Index first to expand only some."""

    @property
    def compact(self) -> Array:
        """N `Mask` objects. Each has a `window` (left, top, right, bottom) and makes that window's `pixels()`."""
        return self._rows

    @cached_property
    def data(self) -> TensorLike:
        """N × height × width, of 0 and 1, at the original image's size."""
        whole = np.zeros(self.shape, np.uint8)
        for plane, mask in zip(whole, self._rows, strict=True):
            plane[mask.window.within()] = mask.pixels()
        return tensor_like(whole)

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
