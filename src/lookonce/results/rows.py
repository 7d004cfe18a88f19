"""What the parts of a result share: one row for each object."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from lookonce.geometry.types import Array, Shape
from lookonce.results.arrays import ResultView, TensorLike


class Rows:
    def __init__(self, rows: Array, orig_shape: Shape) -> None:
        self._rows, self.orig_shape = rows, orig_shape

    @property
    def data(self) -> TensorLike:
        return self._rows.view(ResultView)

    @data.setter
    def data(self, rows: Array) -> None:
        self._rows = np.asarray(rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._rows.shape

    def cpu(self) -> Self:
        return self

    numpy = cpu

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> Self:
        """A number or a slice gives a view, whose changes reach the whole. A list or a mask gives a copy."""
        if isinstance(rows, int | np.integer):
            row = range(len(self))[rows]
            rows = slice(row, row + 1)
        if isinstance(rows, slice):
            return type(self)(self._rows[rows], self.orig_shape)
        return type(self)(copy.deepcopy(self._rows[np.atleast_1d(np.arange(len(self))[rows])]), self.orig_shape)

    def __iter__(self) -> Iterator[Self]:
        return (self[row : row + 1] for row in range(len(self)))

    def __repr__(self) -> str:
        rows = np.array2string(self._rows, precision=2, suppress_small=True)
        return f"{type(self).__name__} in an image of shape {self.orig_shape}:\n{rows}"

    def _in_fractions(self, points: Array) -> Any:
        """Of any shape ending in 2."""
        return points / np.array(self.orig_shape[::-1], np.float32)
