"""The box, mask and keypoint branches, computed only around the points whose class passes the threshold.

They are a sixth to a third of the work, and a usual image needs them at one point in a hundred.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from lookonce.architecture.plan import ABSENT, Plan
from lookonce.architecture.rows import Activation, Architecture
from lookonce.architecture.steps import Step
from lookonce.geometry.candidates import Candidates, cell_points, logit, sigmoid
from lookonce.geometry.types import Array
from lookonce.graph.folding import kernel_and_bias
from lookonce.support.threads import GlobalSetting
from lookonce.weights.weights import Weights, decoder_of

_CELLS_AT_ONCE = 1024
_ACTIVATIONS: dict[str, Callable[[Array, float], Array]] = {
    "SiLU": lambda x, slope: x * sigmoid(x),
    "ReLU": lambda x, slope: np.maximum(x, 0),
    "ReLU6": lambda x, slope: x.clip(0, 6),
    "LeakyReLU": lambda x, slope: np.where(x > 0, x, np.float32(slope) * x),
    "Hardswish": lambda x, slope: x * (x / 6 + 0.5).clip(0, 1),
    "Mish": lambda x, slope: x * np.tanh(np.logaddexp(x, 0)),
    "Identity": lambda x, slope: x,
}


@cache
def _blas_threads() -> GlobalSetting[Any]:
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def write(counts: list[int] | None) -> None:
        for library, count in zip(libraries, counts or [1] * len(libraries), strict=True):
            library.set_num_threads(count)

    return GlobalSetting(lambda: [library.get_num_threads() for library in libraries], write)


def as_float(values: Array) -> Array:
    """NumPy has no bf16, so an engine hands those over as their bits."""
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values.astype(np.float32)


class SparseHead:
    def __init__(self, architecture: Architecture, plan: Plan, folded: Callable[[Step], tuple[Array, Array]]) -> None:
        """`folded` gives a convolution's kernel and bias."""
        self._decoder, self._blas = decoder_of(architecture, plan), _blas_threads()

        def layer(step: Step) -> _Layer:
            is_last = step.operation == "projection"
            return _Layer(*folded(step), Activation("Identity") if is_last else architecture.activation_of(step.name))

        self._levels = [[list(map(layer, branch)) for branch in level.sparse_branches] for level in plan.levels]
        self._margins = plan.margins

    @staticmethod
    def of_weights(weights: Weights) -> "SparseHead":
        folded = partial(kernel_and_bias, tensors=weights.tensors, epsilon=weights.architecture.epsilon)
        return SparseHead(weights.architecture, weights.plan, folded)

    def candidates(self, outputs: Sequence[Array], threshold: float) -> Candidates:
        """`outputs` are those of `Plan.dense_outputs`, each 1 × channels × rows × columns."""
        if not self._levels:
            return self._decoder.of_whole_image(as_float(outputs[0]))
        parts = []
        with self._blas.borrowed(None):  # its threads would spin on the cores that the other images need
            for index, (branches, stride) in enumerate(zip(self._levels, self._decoder.strides, strict=True)):
                features, classes = outputs[2 * index][0], outputs[2 * index + 1][0]
                rows, columns = np.nonzero(_best(classes) > logit(threshold))
                boxes, *extras = _at_points(branches, features, rows, columns)
                margins = self._margins[index]
                logits = widened(as_float(classes[:, rows, columns].T), margins.classes, ABSENT)
                extras = [widened(part, margins.extras, 0) for part in extras]
                parts.append([cell_points(rows, columns, stride), boxes, logits, *extras])
        found = self._decoder.at_points(*map(np.concatenate, zip(*parts, strict=True)))
        if len(outputs) % 2:  # a copy, since the engine will reuse its memory
            found = replace(found, prototypes=as_float(outputs[-1][0]).transpose(1, 2, 0))
        return found


def widened(rows: Array, margin: tuple[int, int], filling: float) -> Array:
    return np.pad(rows, ((0, 0), margin), constant_values=filling) if any(margin) else rows


def _best(classes: Array) -> Array:
    if classes.dtype != np.uint16:
        return classes.max(axis=0)
    # As signed integers, positive floats keep their order. As unsigned ones, negative floats reverse it.
    highest = classes.view(np.int16).max(axis=0)
    return as_float(np.where(highest >= 0, highest.view(np.uint16), classes.min(axis=0)))


class _Layer:
    def __init__(self, kernel: Array, bias: Array, activation: Activation) -> None:
        self.matrix = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0), np.float32).reshape(-1, len(kernel))
        self._bias, self._activation = bias.astype(np.float32), activation

    def __call__(self, cells: Array, neighbours: Array | None = None) -> Array:
        """`neighbours` holds, for each output, the rows of `cells` under the kernel. Without it the kernel is 1×1."""
        if neighbours is None:
            sums = cells @ self.matrix
        else:
            runs = (neighbours[start : start + _CELLS_AT_ONCE] for start in range(0, len(neighbours), _CELLS_AT_ONCE))
            sums = np.concatenate([cells.take(run, axis=0).reshape(len(run), -1) @ self.matrix for run in runs])
        return _ACTIVATIONS[self._activation.name](sums + self._bias, self._activation.slope)


def _at_points(branches: list[list[_Layer]], features: Array, rows: Array, columns: Array) -> list[Array]:
    """Each branch is two 3×3 convolutions and a 1×1. No cell is computed twice, so this is never more than all."""
    if not len(rows):
        return [np.zeros((0, branch[-1].matrix.shape[1]), np.float32) for branch in branches]
    channels, height, width = features.shape
    middle, around_points = _neighbours(rows, columns, height, width)
    outer, around_middle = _neighbours(*np.divmod(middle, width), height, width)
    cells = _with_padding(as_float(features.reshape(channels, -1).take(outer, axis=1).T))
    return [last(second(_with_padding(first(cells, around_middle)), around_points)) for first, second, last in branches]


def _neighbours(rows: Array, columns: Array, height: int, width: int) -> tuple[Array, Array]:
    """The cells around some, numbered row by row; and, N × 9, where each one's own are among those. -1 is outside."""
    around = ((rows + 1) * (width + 2) + columns + 1)[:, None] + (
        np.arange(-1, 2)[:, None] * (width + 2) + np.arange(-1, 2)
    ).ravel()
    wanted, places = np.zeros((height + 2, width + 2), bool), np.full((height + 2, width + 2), -1)
    wanted.ravel()[around] = True
    cells = np.flatnonzero(inside := wanted[1:-1, 1:-1])
    places[1:-1, 1:-1][inside] = np.arange(len(cells))
    return cells, places.ravel()[around]


def _with_padding(cells: Array) -> Array:
    """A last row of zeros, which -1 points at."""
    padded = np.zeros((len(cells) + 1, cells.shape[1]), np.float32)
    padded[:-1] = cells
    return padded
