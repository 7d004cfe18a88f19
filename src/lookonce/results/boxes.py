"""The boxes of one image, in each of the usual forms."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from lookonce.geometry.boxes import to_centre_size, to_fractions
from lookonce.geometry.types import Array, Shape
from lookonce.results.arrays import TensorLike, tensor_like


class Boxes:
    """`data` is N × 6: x1, y1, x2, y2 in the original image's pixels, score and class, best first."""

    id = None
    is_track = False

    def __init__(self, data: Array, orig_shape: Shape) -> None:
        self.data = tensor_like(np.atleast_2d(data))
        self.orig_shape = orig_shape

    @property
    def xyxy(self) -> TensorLike:
        return self.data[:, :4]

    @property
    def xywh(self) -> TensorLike:
        """Centre x, centre y, width and height."""
        return tensor_like(to_centre_size(self.xyxy))

    @property
    def xyxyn(self) -> TensorLike:
        """As `xyxy`, in fractions of the image."""
        return tensor_like(to_fractions(self.xyxy, self.orig_shape))

    @property
    def xywhn(self) -> TensorLike:
        """As `xywh`, in fractions of the image."""
        return tensor_like(to_fractions(self.xywh, self.orig_shape))

    @property
    def conf(self) -> TensorLike:
        return self.data[:, 4]

    @property
    def cls(self) -> TensorLike:
        return self.data[:, 5]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def cpu(self) -> Self:
        return self

    numpy = cpu

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: Any) -> "Boxes":
        return Boxes(self.data[rows], self.orig_shape)

    def __iter__(self) -> Iterator["Boxes"]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        rows = np.array2string(self.data.numpy(), precision=2, suppress_small=True)
        return f"Boxes (x1, y1, x2, y2, conf, cls) in an image of shape {self.orig_shape}:\n{rows}"
