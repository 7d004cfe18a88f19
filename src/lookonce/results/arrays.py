"""NumPy arrays and scalars that answer the calls which YOLOv8 scripts make on tensors."""

import builtins
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from lookonce.errors import UsageError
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
        return tensor_like(np.asarray(self)[index])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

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


class Sorted(NamedTuple):
    values: TensorLike
    indices: TensorLike


class ResultView(TensorLike):
    """A view of a result's own values. Assigning to it changes the result, but nothing reorders it in place.

    NumPy gives copies this class too, and those behave as any array does.
    """

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        is_view = isinstance(part, np.ndarray) and not self.flags.owndata and np.may_share_memory(part, self)
        return part.view(ResultView) if is_view else part

    def numpy(self) -> Array:
        """A plain array. Of a column it is a copy, since a plain array sorts in place."""
        return np.asarray(self, order="C")

    def sort(self, axis: Any = -1, *args: Any, descending: bool = False, dim: Any = None, **options: Any) -> Any:
        """Return the sorted values and their indices, as a tensor does, and leave the result as it is."""
        values, axis = np.asarray(self), axis if dim is None else dim
        if self.flags.owndata and not descending:  # np.sort makes a copy, and calls this on it
            return values.sort(axis, *args, **options)
        indices = np.argsort(-values.astype(np.float64) if descending else values, axis, kind="stable")
        return Sorted(tensor_like(np.take_along_axis(values, indices, axis)), tensor_like(indices))

    def partition(self, *args: Any, **options: Any) -> None:
        if not self.flags.owndata:
            raise UsageError("This would reorder one column of a result. Use np.partition, which makes a copy.")
        np.asarray(self).partition(*args, **options)


def lend(storage: Array, on_release: Callable[[], None]) -> Array:
    """An array over the memory of `storage`. `on_release` is called once it and all its views are gone."""
    lent = np.asarray(storage.data)  # by way of a buffer, or its views would refer to `storage` and not to it
    weakref.finalize(lent, on_release).atexit = False
    return lent


_SCALARS = {kind: type(kind.__name__, (kind, _TensorCalls), {}) for kind in (np.float32, np.int32, np.int64)}


def tensor_like(values: Any) -> Any:
    array = np.asarray(values)
    return array.view(TensorLike) if array.ndim else _SCALARS.get(array.dtype.type, array.dtype.type)(array[()])
