"""The table that `info` prints."""

import math
from dataclasses import dataclass

from lookonce.geometry.types import Shape
from lookonce.network.graph import IMAGE, Graph, Layer
from lookonce.support.console import format_table

TITLES = ("layer", "from", "block", "output", "parameters", "GFLOPs")


@dataclass(frozen=True)
class Summary:
    layers: int
    parameters: int
    gigaflops: float
    lines: list[tuple[object, ...]]  # under `TITLES`

    @property
    def table(self) -> str:
        return format_table(TITLES, self.lines, left=3)


def summarise(graph: Graph, shape: Shape) -> Summary:
    """List each layer's output and cost, for an input of this height and width.

    Parameters are all that a checkpoint holds, before BatchNorm is folded. GFLOPs are twice the multiply-adds of the
    convolutions that prediction runs.
    """
    running = {node.name for node in graph.nodes_for(graph.head.outputs)}
    lines: list[tuple[object, ...]] = []
    total_parameters, total_gigaflops = 0, 0.0
    for index, layer in enumerate(graph.layers):
        parameters = _count_parameters(layer)
        gigaflops = 2e-9 * sum(node.multiply_adds(math.prod(shape)) for node in layer.nodes if node.name in running)
        total_parameters += parameters
        total_gigaflops += gigaflops
        sources = ", ".join("image" if source == IMAGE else str(source) for source in layer.sources)
        block = layer.block.removeprefix("nn.") + (f" ×{layer.repeats}" if layer.repeats > 1 else "")
        lines.append((index, sources, block, _output_shape(layer, shape), f"{parameters:,}", f"{gigaflops:.2f}"))
    return Summary(len(lines), total_parameters, total_gigaflops, lines)


def _count_parameters(layer: Layer) -> int:
    buffers = layer.head.buffers if layer.head else []
    shapes = (shape for name, shape in layer.tensor_shapes.items() if ".running_" not in name and name not in buffers)
    return sum(map(math.prod, shapes))


def _output_shape(layer: Layer, shape: Shape) -> str:
    if layer.head is None:
        stride = layer.output.output_stride
        return f"{layer.output.channels} × {shape[0] // stride} × {shape[1] // stride}"
    if not layer.head.levels:
        return str(layer.head.classes)
    points = sum(math.prod(shape) // stride**2 for stride in layer.head.strides)
    return f"{4 + layer.head.classes + layer.head.extras} × {points}"
