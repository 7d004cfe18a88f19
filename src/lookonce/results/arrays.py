"""NumPy arrays that answer the calls which YOLOv8 scripts make on tensors."""

import builtins
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from lookonce.geometry.types import Array


class TensorLike(np.ndarray[Any, Any]):
    """As with a tensor, indexing never leaves the type: one element is an array without dimensions."""

    def cpu(self) -> Self:
        return self

    detach = cpu

    def clone(self) -> Self:
        return self.copy()

    def numpy(self) -> Array:
        return self.view(np.ndarray)

    def numel(self) -> builtins.int:
        return self.size

    def int(self) -> Array:
        return self.astype(np.int32)

    def long(self) -> Array:
        return self.astype(np.int64)

    def float(self) -> Array:
        return self.astype(np.float32)

    def unique(self, return_counts: bool = False) -> Any:
        values, counts = map(tensor_like, np.unique(self.numpy(), return_counts=True))
        return (values, counts) if return_counts else values

    def __getitem__(self, index: Any) -> Any:
        return tensor_like(self.numpy()[index])

    def __iter__(self) -> Iterator[Any]:
        return map(tensor_like, self.numpy())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __round__(self, digits: builtins.int | None = None) -> Any:
        return round(self.item(), digits)

    def __hash__(self) -> builtins.int:  # type: ignore[override]
        """So that `names[box.cls[0]]` works."""
        if self.ndim:
            raise TypeError("only a single element can be hashed; use int(box.cls)")
        return hash(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.size == 1 and specification else self.numpy(), specification)

    def __repr__(self) -> str:
        return repr(self.numpy())

    def __str__(self) -> str:
        return str(self.numpy())


def tensor_like(values: Any) -> TensorLike:
    return np.asarray(values).view(TensorLike)
