"""Running the box, mask and keypoint branches in NumPy, only around the points whose class passes the threshold."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.geometry.anchors import anchor_points_at
from lookonce.geometry.array_ops import NUMPY, sigmoid
from lookonce.geometry.candidates import Candidates, above, logit
from lookonce.geometry.types import Array
from lookonce.network.activations import ActivationName
from lookonce.network.graph import Graph
from lookonce.network.heads.detect import Detect
from lookonce.network.heads.head import HeadOutputs, Level
from lookonce.network.nodes import Conv, Conv2d
from lookonce.network.passes.folding import kernel_and_bias
from lookonce.network.passes.sparse import split_sparse
from lookonce.support.threads import GlobalSetting

_CELLS_AT_ONCE = 1024
_ACTIVATIONS: dict[ActivationName, Callable[[Array, float], Array]] = {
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
    from threadpoolctl import OpenBLASController, ThreadpoolController

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers

    def write(counts: list[int] | None) -> None:
        for library, count in zip(libraries, counts or [1] * len(libraries), strict=True):
            library.set_num_threads(count)
        OpenBLASController.clear_controlling_thread()  # or every other thread's setting would be ignored

    return GlobalSetting(lambda: [library.get_num_threads() for library in libraries], write)


def as_float(values: Array) -> Array:
    """Copy an engine's output as fp32. NumPy has no bf16, so those come as their bits."""
    return (values.astype(np.uint32) << 16).view(np.float32) if values.dtype == np.uint16 else values.astype(np.float32)


class SparseHead:
    """Turns the dense outputs of an engine into candidates."""

    def __init__(self, graph: Graph, weights_of: Callable[[Conv | Conv2d], tuple[Array, Array]]) -> None:
        """`graph` has one set of branches. `weights_of` gives a convolution's folded kernel and bias."""
        split = split_sparse(graph)
        self.dense_outputs = split.dense_outputs
        self._head, self._branches, self._blas = graph.head, split.branches, _blas_threads()
        self._layers = {
            name: [_Layer(node, *weights_of(node)) for node in branch.convolutions]
            for name, branch in split.branches.items()
        }

    @staticmethod
    def of_weights(weights: Weights) -> "SparseHead":
        return SparseHead(weights.graph, partial(kernel_and_bias, tensors=weights.tensors))

    def candidates(self, outputs: Sequence[Array], conf: float) -> Candidates:
        """`outputs` are the values of `dense_outputs`, each 1 × channels × height × width. None of them is kept."""
        head = self._head
        if not isinstance(head, Detect):
            return head.candidates(HeadOutputs(as_float(outputs[0]).reshape(1, -1)), np.zeros((0, 3)))
        values = {node.name: value for node, value in zip(self.dense_outputs, outputs, strict=True)}
        anchors, by_level = [], []
        with self._blas.borrowed(None):  # its threads would spin on the cores that the other images need
            for level in head.levels:
                rows, columns = np.nonzero(above(_best_logits(values[level.classes.name][0]), logit(conf)))
                anchors.append(anchor_points_at(rows, columns, level.classes.output_stride))
                by_level.append(head.widened(NUMPY, level, self._outputs_at(level, values, rows, columns)))
        branches = [np.concatenate(parts) for parts in zip(*by_level, strict=True) if parts[0] is not None]
        found = HeadOutputs(*branches)
        if head.prototypes:
            found = found._replace(prototypes=as_float(head.joined_prototypes(NUMPY, values)[0]))
        return head.candidates(found, np.concatenate(anchors))

    def _outputs_at(self, level: Level, values: dict[str, Array], rows: Array, columns: Array) -> HeadOutputs:
        """Compute N × channels of each of a level's branches, at these cells."""
        classes = as_float(values[level.classes.name][0][:, rows, columns].T)
        neighbourhoods: dict[tuple[object, ...], _Neighbourhood] = {}  # the branches of a level usually share one
        outputs = []
        for output in filter(None, (level.boxes, level.extras)):
            if not len(rows):
                outputs.append(np.zeros((0, output.channels), np.float32))
                continue
            features, layers = self._branches[output.name].features.name, self._layers[output.name]
            kernels = [layer.kernel for layer in layers]
            if (key := (features, *kernels)) not in neighbourhoods:
                neighbourhoods[key] = _Neighbourhood(values[features][0], rows, columns, kernels)
            cells = neighbourhoods[key].features
            for layer, windows in zip(layers, neighbourhoods[key].windows, strict=True):
                cells = layer(cells, windows)
            outputs.append(cells)
        return HeadOutputs(classes, *outputs)


def _best_logits(classes: Array) -> Array:
    """Take the maximum over the classes, without converting every bf16 value."""
    if classes.dtype != np.uint16:
        return classes.max(axis=0)
    # As signed integers, positive floats keep their order. As unsigned ones, negative floats reverse it.
    highest = classes.view(np.int16).max(axis=0)
    return as_float(np.where(highest >= 0, highest.view(np.uint16), classes.min(axis=0)))


class _Neighbourhood:
    """The cells that a chain of convolutions needs, to give its outputs at some points. None is computed twice."""

    def __init__(self, feature_map: Array, rows: Array, columns: Array, kernels: Sequence[int]) -> None:
        channels, height, width = feature_map.shape
        self.windows: list[Array | None] = []  # for each convolution, as `_Layer` takes them
        for kernel in reversed(kernels):
            windows = None
            if kernel > 1:
                cells, windows = _cells_around(rows, columns, height, width, kernel // 2)
                rows, columns = np.divmod(cells, width)
            self.windows.insert(0, windows)
        self.features = as_float(feature_map.reshape(channels, -1).take(rows * width + columns, axis=1).T)


def _cells_around(rows: Array, columns: Array, height: int, width: int, radius: int) -> tuple[Array, Array]:
    """Find the cells within `radius` of some, numbered row by row.

    Also returns N × kernel²: where each given cell's neighbours are among those, with -1 for outside the map.
    """
    padded_shape, steps = (height + 2 * radius, width + 2 * radius), np.arange(2 * radius + 1)
    around = (rows * padded_shape[1] + columns)[:, None] + (steps[:, None] * padded_shape[1] + steps).ravel()
    wanted, places = np.zeros(padded_shape, bool), np.full(padded_shape, -1)
    wanted.ravel()[around] = True
    inside = np.s_[radius:-radius, radius:-radius]
    cells = np.flatnonzero(wanted[inside])
    places[inside][wanted[inside]] = np.arange(len(cells))
    return cells, places.ravel()[around]


class _Layer:
    """A convolution and its activation, as a matrix product on rows of channels."""

    def __init__(self, node: Conv | Conv2d, kernel: Array, bias: Array) -> None:
        self.kernel = node.kernel
        self._matrix = np.ascontiguousarray(kernel.transpose(2, 3, 1, 0), np.float32).reshape(-1, len(kernel))
        self._bias, self._activation = bias.astype(np.float32), node.activation

    def __call__(self, cells: Array, windows: Array | None) -> Array:
        """`windows` holds, for each output, the rows of `cells` under the kernel. A 1×1 kernel has none."""
        if windows is None:
            sums = cells @ self._matrix
        else:
            padded = np.zeros((len(cells) + 1, cells.shape[1]), np.float32)  # -1 points at the last row's zeros
            padded[:-1] = cells
            runs = (windows[start : start + _CELLS_AT_ONCE] for start in range(0, len(windows), _CELLS_AT_ONCE))
            sums = np.concatenate([padded.take(run, axis=0).reshape(len(run), -1) @ self._matrix for run in runs])
        return _ACTIVATIONS[self._activation.name](sums + self._bias, self._activation.slope)
