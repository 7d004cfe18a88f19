"""The few operations that NumPy arrays, torch tensors and ONNX values do not spell alike.

Code that is written against `ArrayOps`, arithmetic and slicing runs on all three. Unless a method says otherwise, a
value is batch × channels × points.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from lookonce.geometry.types import Array


class ArrayOps(Protocol):
    """The operations that decoding needs from an array library."""

    def concat(self, parts: Sequence[Any], axis: int, /) -> Any: ...

    def concat_points(self, parts: Sequence[Any], /) -> Any:
        """Concatenate along the points."""

    def flatten_points(self, feature_map: Any, /) -> Any:
        """Turn batch × channels × height × width into batch × channels × points, row by row."""

    def reshape_channels(self, value: Any, /, *sizes: int) -> Any:
        """Reshape all that lies between the first axis and the last."""

    def drop_last_axis(self, value: Any, axis: int, /) -> Any:
        """Remove the last axis, which has length 1. `axis` is its number, counted from 0."""

    def permute(self, value: Any, /, *order: int) -> Any: ...

    def pad_channels(self, value: Any, before: int, after: int, fill: float, /) -> Any: ...

    def counting_column(self, count: int, /, like: Any) -> Any:
        """Return the numbers from 0 as count × 1, with the type of `like` and on its device."""

    def softmax(self, value: Any, axis: int, /) -> Any:
        """Apply softmax along `axis`, which must be the last one, counted from 0."""

    def sigmoid(self, value: Any, /) -> Any: ...

    def cos(self, value: Any, /) -> Any: ...

    def sin(self, value: Any, /) -> Any: ...


def sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(logits, -80)))


def softmax(logits: Array, axis: int = -1) -> Array:
    logits = np.ascontiguousarray(np.moveaxis(logits, axis, 0))  # NumPy reduces a short last axis slowly
    weights = np.exp(logits - logits.max(axis=0))
    return np.moveaxis(weights / weights.sum(axis=0), 0, axis)


class NumpyOps:
    """`ArrayOps` for NumPy arrays."""

    softmax, sigmoid = staticmethod(softmax), staticmethod(sigmoid)
    cos, sin = np.cos, np.sin

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        return np.concatenate(parts, axis)

    def concat_points(self, parts: Sequence[Array]) -> Array:
        return np.concatenate(parts, 2)

    def flatten_points(self, feature_map: Array) -> Array:
        return feature_map.reshape(*feature_map.shape[:2], -1)

    def reshape_channels(self, value: Array, *sizes: int) -> Array:
        return value.reshape(len(value), *sizes, value.shape[-1])

    def drop_last_axis(self, value: Array, axis: int) -> Array:
        return value.squeeze(axis)

    def permute(self, value: Array, *order: int) -> Array:
        return value.transpose(order)

    def pad_channels(self, value: Array, before: int, after: int, fill: float) -> Array:
        widths = [(0, 0), (before, after), *[(0, 0)] * (value.ndim - 2)]
        return np.pad(value, widths, constant_values=fill)

    def counting_column(self, count: int, like: Array) -> Array:
        return np.arange(count, dtype=like.dtype)[:, None]


NUMPY = NumpyOps()
