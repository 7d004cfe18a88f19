"""Translates a graph's nodes into ONNX operators, with BatchNorm folded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, assert_never

import numpy as np
from onnx import TensorProto, helper

from lookonce.backends.onnx.quantisation import Range, quantised_kernel
from lookonce.backends.onnx.values import OnnxBuilder, Value
from lookonce.geometry.types import Array
from lookonce.network import nodes
from lookonce.network.activations import Activation
from lookonce.network.graph import Graph
from lookonce.network.passes.folding import input_gain_and_bias, kernel_and_bias
from lookonce.network.passes.sparse import split_sparse

DEFAULT_OPSET = 17


@dataclass(frozen=True)
class Precision:
    """The number formats of an ONNX network."""

    dtype: Any = np.float32
    ranges: Mapping[str, Range] = field(default_factory=dict)  # of the nodes that are held in 8 bits, by name
    # Quantising a value again after it has only moved changes nothing. ONNX Runtime needs it, and it slows OpenVINO.
    requantises_moves: bool = True


def onnx_bytes(graph: Graph, tensors: Mapping[str, Array], outputs: Sequence[nodes.Node]) -> bytes:
    """Write a model from 1 × 3 × height × width RGB bytes, of any multiple of the stride, to these nodes."""
    builder = OnnxBuilder(DEFAULT_OPSET)
    values = Writer(builder, graph, tensors, Precision()).write(builder.value("pixels").cast(np.float32), 255, outputs)
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, 3, "height", "width"])
    shapes = [
        helper.make_tensor_value_info(values[node.name].name, TensorProto.FLOAT, [1, node.channels, None, None])
        for node in outputs
    ]
    return builder.model([pixels], shapes).SerializeToString()


class Writer:
    def __init__(self, builder: OnnxBuilder, graph: Graph, tensors: Mapping[str, Array], precision: Precision) -> None:
        self._builder, self._graph, self._tensors, self._precision = builder, graph, tensors, precision
        self._float_kernels = split_sparse(graph).sparse_nodes | {node.name for node in graph.head.outputs}
        self._parts: dict[tuple[str, tuple[int, ...]], list[Value]] = {}

    def write(self, images: Value, full_scale: float, outputs: Sequence[nodes.Node]) -> dict[str, Value]:
        """Add what `outputs` need, and return each node's value by name. `images` is RGB from 0 to `full_scale`."""
        gain, bias = input_gain_and_bias(self._graph.input, full_scale)
        images = images * gain if (gain != 1).any() else images
        images = images + bias if bias.any() else images
        values: dict[str, Value] = {}
        for node in self._graph.nodes_for(outputs):
            inputs = [values[name] for name in node.inputs] or [images]
            values[node.name] = self._quantised(node, self._translate(node, inputs))
        return values

    def _translate(self, node: nodes.Node, inputs: list[Value]) -> Value:
        builder, source, dtype = self._builder, inputs[0], self._precision.dtype
        match node:
            case nodes.Input():
                return source if dtype == np.float32 else source.cast(dtype)
            case nodes.Conv() | nodes.Conv2d():
                return self._activation(self._convolution(node, source), node.activation)
            case nodes.ConvTranspose():
                square = [node.factor] * 2
                return builder.node("ConvTranspose", source, *self._weights(node), kernel_shape=square, strides=square)
            case nodes.Linear():
                return builder.node("Conv", source, *self._weights(node), kernel_shape=[1, 1])
            case nodes.Split():
                key = node.inputs[0], node.sizes
                if key not in self._parts:
                    self._parts[key] = builder.split(source, node.sizes)
                return self._parts[key][node.index]
            case nodes.Concat():
                return builder.concat(inputs, 1)
            case nodes.Add():
                return source + inputs[1]
            case nodes.MaxPool():
                window = {"kernel_shape": [node.kernel] * 2, "pads": [node.kernel // 2] * 4, "strides": [1, 1]}
                return builder.node("MaxPool", source, **window)
            case nodes.Upsample():
                modes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
                no_region: Any = builder.value("") if builder.opset >= 13 else []
                return builder.node("Resize", source, no_region, [1, 1, node.factor, node.factor], **modes)
            case nodes.GlobalAveragePool():
                return builder.node("GlobalAveragePool", source)
            case nodes.Attention():
                return self._attention(node, *inputs)
            case nodes.CustomBlock():
                raise ValueError(f"only torch can run the block {node.block}")
            case _:
                assert_never(node)

    def _weights(self, node: nodes.Conv | nodes.Conv2d | nodes.ConvTranspose | nodes.Linear) -> list[Value]:
        """Add the kernel and the bias. Our OpenVINO engine finds them in an export under these names."""
        kernel, bias = kernel_and_bias(node, self._tensors)
        dtype = self._precision.dtype
        return [
            self._builder.constant(kernel, dtype, f"{node.name}.kernel"),
            self._builder.constant(bias, dtype, f"{node.name}.bias"),
        ]

    def _convolution(self, node: nodes.Conv | nodes.Conv2d, source: Value) -> Value:
        builder, input_range = self._builder, self._precision.ranges.get(node.inputs[0])
        if input_range is None or node.name in self._float_kernels:
            weights = self._weights(node)
        else:
            integers, scales, bias = quantised_kernel(node, *kernel_and_bias(node, self._tensors), input_range)
            stored = builder.constant(integers, np.int8), scales, builder.constant(0 * scales, np.int8)
            weights = [builder.node("DequantizeLinear", *stored, axis=0), builder.constant(bias)]
        return builder.node(
            "Conv",
            source,
            *weights,
            kernel_shape=[node.kernel] * 2,
            strides=[node.stride] * 2,
            pads=[node.padding] * 4,
            dilations=[node.dilation] * 2,
            group=node.groups,
        )

    def _attention(self, node: nodes.Attention, queries: Value, keys: Value, values: Value) -> Value:
        builder = self._builder

        def by_head(features: Value, channels: int) -> Value:
            """Return batch × heads × channels × positions."""
            return builder.reshape_channels(features, node.heads, channels // node.heads)

        queries = by_head(queries * builder.constant(node.scale, self._precision.dtype), node.key_channels)
        similarities = builder.permute(queries, 0, 1, 3, 2) @ by_head(keys, node.key_channels)
        attended = by_head(values, node.channels) @ builder.permute(builder.softmax(similarities, 3), 0, 1, 3, 2)
        return builder.node("Reshape", attended, builder.node("Shape", values))

    def _quantised(self, node: nodes.Node, value: Value) -> Value:
        held = self._precision.ranges.get(node.name)
        if held is None or (node.only_moves_values and not self._precision.requantises_moves):
            return value
        grid = self._builder.constant(held.scale), self._builder.constant(held.zero, np.uint8)
        return self._builder.node("DequantizeLinear", self._builder.node("QuantizeLinear", value, *grid), *grid)

    def _activation(self, source: Value, activation: Activation) -> Value:
        builder, dtype = self._builder, self._precision.dtype
        match activation.name:
            case "SiLU":
                return source * builder.sigmoid(source)
            case "ReLU":
                return builder.node("Relu", source)
            case "ReLU6":
                return builder.node("Clip", source, builder.constant(0, dtype), builder.constant(6, dtype))
            case "LeakyReLU":
                return builder.node("LeakyRelu", source, alpha=float(activation.slope))
            case "Hardswish":
                return source * builder.node("HardSigmoid", source, alpha=1 / 6)
            case "Mish":
                return source * builder.node("Tanh", builder.node("Softplus", source))
            case "Identity":
                return source
            case _:
                assert_never(activation.name)
