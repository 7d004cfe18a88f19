"""Running the network once, and keeping some of its intermediate values."""

from dataclasses import dataclass

import numpy as np

from lookonce.backends.onnx.writer import onnx_bytes
from lookonce.checkpoints.weights import Weights
from lookonce.engines.devices import require_torch
from lookonce.engines.engine import channels_first
from lookonce.engines.selection import open_onnx_on_cpu
from lookonce.geometry.array_ops import NUMPY
from lookonce.geometry.types import Array, Shape
from lookonce.network.graph import IMAGE, Graph
from lookonce.network.heads.head import Head, HeadOutputs
from lookonce.network.nodes import GlobalAveragePool, Node
from lookonce.support.threads import usable_cores


@dataclass(frozen=True)
class Trace:
    """The values of one pass on one image."""

    features: dict[int, Array]  # of some layers: channels × height × width
    outputs: HeadOutputs  # of a batch of this one image
    before_pooling: Array | None  # of a classifier: the feature map whose mean it reads

    @property
    def class_logits(self) -> Array:
        """The class logits, as anchor points × classes. A classifier has one point."""
        return self.outputs.classes[0].T

    def at(self, points: Array) -> HeadOutputs:
        """Return the outputs at these anchor points, as `Head.candidates` takes them."""
        classes, boxes, extras = (None if part is None else part[0].T[points] for part in self.outputs[:3])
        prototypes = self.outputs.prototypes
        return HeadOutputs(classes, boxes, extras, None if prototypes is None else prototypes[0])


def shown_layers(graph: Graph) -> list[int]:
    """List the last layer of each stride on the way down, and those that the head reads."""
    last_at_stride, deepest = {}, 0
    for index, layer in enumerate(graph.layers[:-1]):
        if layer.output.output_stride < deepest:
            break
        deepest = layer.output.output_stride
        last_at_stride[deepest] = index
    return sorted({*last_at_stride.values(), *graph.layers[-1].sources} - {IMAGE})


def trace(weights: Weights, image: Array) -> Trace:
    """Run a model that has one set of branches. `image` is the network's input: height × width × 3 RGB bytes."""
    graph = weights.graph
    shown = {index: graph.layers[index].output for index in shown_layers(graph)}
    pooled = [graph.sources_of(node)[0] for node in graph.layers[-1].nodes if isinstance(node, GlobalAveragePool)]
    wanted = {node.name: node for node in (*shown.values(), *graph.head.outputs, *pooled)}
    values = _values_of(weights, channels_first(image), list(wanted.values()))
    features = {index: values[node.name][0] for index, node in shown.items()}
    return Trace(features, graph.head.gather(NUMPY, values), values[pooled[0].name][0] if pooled else None)


def by_level(values: Array, head: Head, shape: Shape) -> list[Array]:
    """Turn a value for each anchor point into height × width for each level."""
    grids = [(shape[0] // stride, shape[1] // stride) for stride in head.strides]
    parts = np.split(values, np.cumsum([height * width for height, width in grids])[:-1])
    return [part.reshape(grid) for part, grid in zip(parts, grids, strict=True)]


def _values_of(weights: Weights, pixels: Array, nodes: list[Node]) -> dict[str, Array]:
    """Run the network in fp32, and return the values of these nodes by name."""
    if not weights.custom_blocks:
        run = open_onnx_on_cpu(onnx_bytes(weights.graph, weights.tensors, nodes), usable_cores())
        return {node.name: value for node, value in zip(nodes, run(pixels), strict=True)}
    require_torch(f"The block '{weights.custom_blocks[0]}'")
    from lookonce.backends.torch.module import run_once

    return run_once(weights.graph, weights.tensors, pixels, nodes)
