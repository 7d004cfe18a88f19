"""NumPy arrays and scalars that answer the calls which YOLOv8 scripts make on tensors."""

import builtins
from collections.abc import Iterator
from typing import Any

import numpy as np

from lookonce.geometry.types import Array


class _TensorCalls:
    def cpu(self) -> Any:
        return self

    detach = cpu

    def numpy(self) -> Array:
        return np.asarray(self)

    def clone(self) -> Any:
        return tensor_like(np.array(self))

    def numel(self) -> builtins.int:
        return self.numpy().size

    def int(self) -> Any:
        return tensor_like(self.numpy().astype(np.int32))

    def long(self) -> Any:
        return tensor_like(self.numpy().astype(np.int64))

    def float(self) -> Any:
        return tensor_like(self.numpy().astype(np.float32))


class TensorLike(np.ndarray[Any, Any], _TensorCalls):
    """Its elements are true NumPy scalars, which OpenCV and dictionaries need, and they answer the same calls."""

    def unique(self, return_counts: bool = False) -> Any:
        values, counts = map(tensor_like, np.unique(self.numpy(), return_counts=True))
        return (values, counts) if return_counts else values

    def __getitem__(self, index: Any) -> Any:
        return tensor_like(self.numpy()[index])

    def __iter__(self) -> Iterator[Any]:
        return map(tensor_like, self.numpy())

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return tensor_like(array)

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item() if self.size == 1 and specification else self.numpy(), specification)

    def __repr__(self) -> str:
        return repr(self.numpy())

    def __str__(self) -> str:
        return str(self.numpy())


_SCALARS = {kind: type(kind.__name__, (kind, _TensorCalls), {}) for kind in (np.float32, np.int32, np.int64)}


def tensor_like(values: Any) -> Any:
    array = np.asarray(values)
    return array.view(TensorLike) if array.ndim else _SCALARS.get(array.dtype.type, array.dtype.type)(array[()])
