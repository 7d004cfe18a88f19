"""Folding BatchNorm into the convolutions, for inference."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from lookonce.geometry.types import Array
from lookonce.network.graph import Graph
from lookonce.network.nodes import Conv, Conv2d, ConvTranspose, Input, Linear, Node
from lookonce.network.passes.rewriting import map_nodes


def kernel_and_bias(node: Conv | Conv2d | ConvTranspose | Linear, tensors: Mapping[str, Array]) -> tuple[Array, Array]:
    """Return what a node computes with in inference. A `Linear` comes as a 1×1 convolution."""
    if isinstance(node, Conv):
        kernel, gain, shift, mean, variance = (tensors[name] for name in node.tensor_shapes)
        scale = gain / np.sqrt(variance + node.eps)
        return kernel * scale[:, None, None, None], shift - mean * scale
    kernel, bias = (tensors[name] for name in node.tensor_shapes)
    return kernel[:, :, None, None] if isinstance(node, Linear) else kernel, bias


def fold_batch_norm(graph: Graph, tensors: Mapping[str, Array]) -> tuple[Graph, dict[str, Array]]:
    """Turn every `Conv` into a `Conv2d` that computes the same. Returns the new graph and its tensors."""
    folded = dict(tensors)

    def change(node: Node) -> Node:
        if not isinstance(node, Conv):
            return node
        plain = Conv2d(**{field.name: getattr(node, field.name) for field in fields(Conv2d)})
        folded.update(zip(plain.tensor_shapes, kernel_and_bias(node, tensors), strict=True))
        return plain

    graph = map_nodes(graph, change)
    return graph, {name: folded[name] for name in graph.tensor_shapes}


def input_gain_and_bias(image: Input, full_scale: float) -> tuple[Array, Array]:
    """Return what turns RGB values from 0 to `full_scale` into the input node's output, each 1 × 3 × 1 × 1."""
    mean, std = np.array([image.mean, image.std], np.float32).reshape(2, 1, 3, 1, 1)
    return 1 / (std * np.float32(full_scale)), -mean / std
