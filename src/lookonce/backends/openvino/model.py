"""Translates a graph's nodes into OpenVINO's operators, with BatchNorm folded.

It does not go through ONNX, because importing `onnx` takes longer than compiling a model.
"""

from collections.abc import Mapping, Sequence
from typing import Any, assert_never

import numpy as np

from lookonce.backends.openvino.library import openvino
from lookonce.geometry.types import Array
from lookonce.network import nodes
from lookonce.network.activations import Activation
from lookonce.network.graph import Graph
from lookonce.network.passes.folding import input_gain_and_bias, kernel_and_bias

operators = openvino.opset13


def build_model(graph: Graph, tensors: Mapping[str, Array], outputs: Sequence[nodes.Node]) -> Any:
    """Build a model from 1 × 3 × height × width RGB bytes, of any multiple of the stride, to these nodes."""
    pixels = operators.parameter([1, 3, -1, -1], np.uint8)
    values: dict[str, Any] = {}
    splits: dict[tuple[str, tuple[int, ...]], Any] = {}
    for node in graph.nodes_for(outputs):
        values[node.name] = _translate(node, [values[name] for name in node.inputs] or [pixels], tensors, splits)
    return openvino.Model([values[node.name] for node in outputs], [pixels])


def _translate(
    node: nodes.Node, inputs: list[Any], tensors: Mapping[str, Array], splits: dict[tuple[str, tuple[int, ...]], Any]
) -> Any:
    source = inputs[0]
    match node:
        case nodes.Input():
            gain, bias = input_gain_and_bias(node, 255)
            scaled = operators.multiply(operators.convert(source, np.float32), gain)
            return operators.add(scaled, bias) if bias.any() else scaled
        case nodes.Conv() | nodes.Conv2d():
            return _activation(_convolution(node, source, *kernel_and_bias(node, tensors)), node.activation)
        case nodes.ConvTranspose():
            kernel, bias = kernel_and_bias(node, tensors)
            return _with_bias(operators.convolution_backprop_data(source, _constant(kernel), [node.factor] * 2), bias)
        case nodes.Linear():
            kernel, bias = kernel_and_bias(node, tensors)
            return _with_bias(operators.convolution(source, _constant(kernel), [1, 1], [0, 0], [0, 0], [1, 1]), bias)
        case nodes.Split():
            key = node.inputs[0], node.sizes
            if key not in splits:
                splits[key] = operators.variadic_split(source, np.int64(1), np.array(node.sizes))
            return splits[key].output(node.index)
        case nodes.Concat():
            return operators.concat(inputs, 1)
        case nodes.Add():
            return operators.add(*inputs)
        case nodes.MaxPool():
            padding = [node.kernel // 2] * 2
            return operators.max_pool(source, [1, 1], [1, 1], padding, padding, [node.kernel] * 2).output(0)
        case nodes.Upsample():
            modes = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
            scales, axes = np.full(2, node.factor, np.float32), np.array([2, 3])
            return operators.interpolate(source, scales, "nearest", "scales", axes=axes, **modes)
        case nodes.GlobalAveragePool():
            return operators.reduce_mean(source, np.array([2, 3]), keep_dims=True)
        case nodes.Attention():
            return _attention(node, *inputs)
        case nodes.CustomBlock():
            raise ValueError(f"only torch can run the block {node.block}")
        case _:
            assert_never(node)


def _convolution(node: nodes.Convolution, source: Any, kernel: Array, bias: Array) -> Any:
    geometry = [node.stride] * 2, [node.padding] * 2, [node.padding] * 2, [node.dilation] * 2
    if node.groups == 1:
        return _with_bias(operators.convolution(source, _constant(kernel), *geometry), bias)
    by_group = kernel.reshape(node.groups, -1, *kernel.shape[1:])
    return _with_bias(operators.group_convolution(source, _constant(by_group), *geometry), bias)


def _with_bias(source: Any, bias: Array) -> Any:
    return operators.add(source, _constant(bias.reshape(1, -1, 1, 1)))


def _constant(values: Array) -> Any:
    """Copy an array into a node. Given the array itself, an operator would first turn it into a Python list."""
    return openvino.op.Constant(np.ascontiguousarray(values, np.float32))


def _attention(node: nodes.Attention, queries: Any, keys: Any, values: Any) -> Any:
    def by_head(features: Any, channels: int) -> Any:
        """Return 1 × heads × channels × positions."""
        return operators.reshape(features, np.array([1, node.heads, channels // node.heads, -1]), special_zero=False)

    queries = by_head(operators.multiply(queries, np.float32(node.scale)), node.key_channels)
    similarities = operators.matmul(queries, by_head(keys, node.key_channels), transpose_a=True, transpose_b=False)
    weights = operators.softmax(similarities, 3)
    attended = operators.matmul(by_head(values, node.channels), weights, transpose_a=False, transpose_b=True)
    return operators.reshape(attended, operators.shape_of(values), special_zero=False)


def _activation(source: Any, activation: Activation) -> Any:
    match activation.name:
        case "SiLU":
            return operators.swish(source)
        case "ReLU":
            return operators.relu(source)
        case "ReLU6":
            return operators.clamp(source, 0, 6)
        case "LeakyReLU":
            return operators.prelu(source, np.array([activation.slope], np.float32))
        case "Hardswish":
            return operators.hswish(source)
        case "Mish":
            return operators.mish(source)
        case "Identity":
            return source
        case _:
            assert_never(activation.name)
