"""Running the box, mask and keypoint branches in NumPy, only around the points whose class passes the threshold."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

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

# Takes height × width × 3 RGB bytes, and lends the values of `dense_outputs`, each 1 × channels × height × width.
DensePart: TypeAlias = Callable[[Array], AbstractContextManager[list[Array]]]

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


class _Cells(NamedTuple):
    """Places in a batch of feature maps."""

    images: Array
    rows: Array
    columns: Array

    def taken_from(self, maps: Array) -> Array:
        """Copy N × channels of fp32 out of batch × channels × height × width."""
        return as_float(maps[self.images, :, self.rows, self.columns])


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

    def candidates(self, images: Sequence[Array], run_dense: DensePart, conf: float) -> list[Candidates]:
        """Run the dense part on each image, and the rest on all images of one shape at once, which saves calls."""
        if len(images) == 1:
            with run_dense(images[0]) as outputs:
                return self._of_batch(outputs, conf)

        def copied_outputs(image: Array) -> list[Array]:
            with run_dense(image) as outputs:
                return [output.copy() for output in outputs]

        found: dict[int, Candidates] = {}
        for shape in {image.shape for image in images}:
            places = [place for place, image in enumerate(images) if image.shape == shape]
            by_output = zip(*(copied_outputs(images[place]) for place in places), strict=True)
            found.update(zip(places, self._of_batch(list(map(np.concatenate, by_output)), conf), strict=True))
        return [found[place] for place in range(len(images))]

    def _of_batch(self, outputs: Sequence[Array], conf: float) -> list[Candidates]:
        """`outputs` are the values of `dense_outputs`, each batch × channels × height × width. None is kept."""
        head = self._head
        if not isinstance(head, Detect):
            no_anchors = np.zeros((0, 3))
            return [head.candidates(HeadOutputs(logits.reshape(1, -1)), no_anchors) for logits in as_float(outputs[0])]
        values = {node.name: value for node, value in zip(self.dense_outputs, outputs, strict=True)}
        owners, anchors, by_level = [], [], []
        with self._blas.borrowed(None):  # its threads would spin on the cores that the other images need
            for level in head.levels:
                cells = _Cells(*np.nonzero(above(_best_logits(values[level.classes.name]), logit(conf))))
                owners.append(cells.images)
                anchors.append(anchor_points_at(cells.rows, cells.columns, level.classes.output_stride))
                by_level.append(head.widened(NUMPY, level, self._outputs_at(level, values, cells)))
        branches = [np.concatenate(parts) for parts in zip(*by_level, strict=True) if parts[0] is not None]
        found = head.candidates(HeadOutputs(*branches), np.concatenate(anchors))
        count, owner = len(outputs[0]), np.concatenate(owners)
        by_image = [found] if count == 1 else [found[owner == image] for image in range(count)]
        if not head.prototypes:
            return by_image
        prototypes = as_float(head.joined_prototypes(NUMPY, values)).transpose(0, 2, 3, 1)
        return [replace(own, prototypes=prototypes[image]) for image, own in enumerate(by_image)]

    def _outputs_at(self, level: Level, values: dict[str, Array], cells: _Cells) -> HeadOutputs:
        """Compute N × channels of each of a level's branches, at these cells."""
        neighbourhoods: dict[tuple[object, ...], _Neighbourhood] = {}  # the branches of a level usually share one
        outputs = []
        for output in filter(None, (level.boxes, level.extras)):
            if not len(cells.rows):
                outputs.append(np.zeros((0, output.channels), np.float32))
                continue
            name, layers = self._branches[output.name].features.name, self._layers[output.name]
            kernels = [layer.kernel for layer in layers]
            if (key := (name, *kernels)) not in neighbourhoods:
                neighbourhoods[key] = _Neighbourhood(values[name], cells, kernels)
            features = neighbourhoods[key].features
            for layer, windows in zip(layers, neighbourhoods[key].windows, strict=True):
                features = layer(features, windows)
            outputs.append(features)
        return HeadOutputs(cells.taken_from(values[level.classes.name]), *outputs)


def _best_logits(classes: Array) -> Array:
    """Take the maximum over the classes, without converting every bf16 value."""
    if classes.dtype != np.uint16:
        return classes.max(axis=1)
    # As signed integers, positive floats keep their order. As unsigned ones, negative floats reverse it.
    highest = classes.view(np.int16).max(axis=1)
    return as_float(np.where(highest >= 0, highest.view(np.uint16), classes.min(axis=1)))


class _Neighbourhood:
    """The cells that a chain of convolutions needs, to give its outputs at some points. None is computed twice."""

    def __init__(self, feature_maps: Array, cells: _Cells, kernels: Sequence[int]) -> None:
        count, _, height, width = feature_maps.shape
        self.windows: list[Array | None] = []  # for each convolution, as `_Layer` takes them
        for kernel in reversed(kernels):
            windows = None
            if kernel > 1:
                cells, windows = _cells_around(cells, count, height, width, kernel // 2)
            self.windows.insert(0, windows)
        self.features = cells.taken_from(feature_maps)


def _cells_around(cells: _Cells, count: int, height: int, width: int, radius: int) -> tuple[_Cells, Array]:
    """Find the cells within `radius` of some, in `count` maps.

    Also returns N × kernel²: where each given cell's neighbours are among those, with -1 for outside the map.
    """
    padded_shape, steps = (count, height + 2 * radius, width + 2 * radius), np.arange(2 * radius + 1)
    around = np.ravel_multi_index(cells, padded_shape)[:, None] + (steps[:, None] * padded_shape[2] + steps).ravel()
    wanted, places = np.zeros(padded_shape, bool), np.full(padded_shape, -1)
    wanted.ravel()[around] = True
    inside = np.s_[:, radius:-radius, radius:-radius]
    found = _Cells(*np.nonzero(wanted[inside]))
    places[inside][wanted[inside]] = np.arange(len(found.rows))
    return found, places.ravel()[around]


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
