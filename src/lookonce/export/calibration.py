"""Which values of a network are held in 8 bits, and on what grid."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lookonce.backends.onnx.quantisation import Range
from lookonce.backends.onnx.writer import onnx_bytes
from lookonce.checkpoints.weights import Weights
from lookonce.engines.engine import channels_first
from lookonce.engines.selection import open_onnx_on_cpu
from lookonce.geometry.types import Array
from lookonce.network.graph import Graph
from lookonce.network.nodes import Conv
from lookonce.network.passes.sparse import split_sparse
from lookonce.support.console import progress
from lookonce.support.threads import map_ahead

# A value stays in float where its grid's step is more than this share of its deviation: rare peaks have stretched it.
_COARSEST_STEP = 0.6


def calibrate(
    weights: Weights, images: Sequence[Array], threads: int, verbose: bool, *, spare_sensitive: bool = True
) -> tuple[dict[str, Range], int]:
    """Return each node's range, from the mean of the images' extremes, and how many were too sensitive to get one."""
    graph = weights.graph
    groups = [group for group in _shared_grids(graph) if graph.input.name not in group]
    names = [name for group in groups for name in group]
    run = open_onnx_on_cpu(onnx_bytes(graph, weights.tensors, [graph.nodes[name] for name in names]), threads)

    def measure(image: Array) -> list[Array]:
        return [_statistics(output.reshape(output.shape[1], -1)) for output in run(channels_first(image))]

    statistics = defaultdict(list)
    with progress("Calibrating", len(images), visible=verbose) as update:
        for done, measured in enumerate(map_ahead(measure, images, min(threads, 2)), start=1):
            for name, own in zip(names, measured, strict=True):
                statistics[name].append(own)
            update(done)

    ranges, sensitive = {}, 0
    if not graph.input.normalises:
        ranges[graph.input.name] = Range(0, 1, np.mean([image.mean(axis=(0, 1)) for image in images], axis=0) / 255)
    for group in groups:
        # Each of these is images × channels.
        lows, highs, means, squares = np.concatenate([statistics[name] for name in group], axis=2).transpose(1, 0, 2)
        low, high = min(float(lows.min(axis=1).mean()), 0), max(float(highs.max(axis=1).mean()), 0)
        deviation = np.sqrt(np.median(squares.mean(axis=0) - means.mean(axis=0) ** 2))
        if spare_sensitive and (high - low) / 255 > _COARSEST_STEP * deviation:
            sensitive += 1
        else:
            ranges |= {name: Range(low, high, np.mean(statistics[name], axis=0)[2]) for name in group}
    return ranges, sensitive


def _statistics(values: Array) -> Array:
    """Turn channels × points into 4 × channels: the least, the greatest, the mean and the mean square."""
    mean_squares = np.einsum("cp,cp->c", values, values) / values.shape[1]
    return np.stack([values.min(axis=1), values.max(axis=1), values.mean(axis=1), mean_squares])


def _shared_grids(graph: Graph) -> list[list[str]]:
    """Group the inputs of convolutions. Those between which values only move share a grid, and need no converting.

    The head's last layers, and the branches that run only at a few points, stay in float.
    """
    nodes = graph.nodes_for(graph.head.outputs)
    groups = {node.name: [node.name] for node in nodes}
    for node in nodes:
        for source in node.inputs if node.only_moves_values else ():
            joined = list(dict.fromkeys(groups[source] + groups[node.name]))
            groups |= dict.fromkeys(joined, joined)
    in_float = split_sparse(graph).sparse_nodes | {node.name for node in graph.head.outputs}
    convolved = (node.inputs[0] for node in nodes if isinstance(node, Conv) and node.name not in in_float)
    return list({groups[name][0]: groups[name] for name in convolved}.values())
