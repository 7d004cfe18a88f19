"""Writes the ONNX graph of a network straight from its steps and tensors, with BatchNorm folded away."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from lookonce.architecture.plan import Plan
from lookonce.architecture.rows import Activation, Architecture
from lookonce.architecture.steps import Step
from lookonce.geometry.types import Array
from lookonce.graph.folding import input_gain_and_bias, kernel_and_bias
from lookonce.graph.onnx_values import Graph, Value
from lookonce.graph.quantisation import Range, quantised_kernel

USUAL_OPSET = 17


def write_graph(architecture: Architecture, plan: Plan, tensors: Mapping[str, Array], outputs: list[Step]) -> bytes:
    """From 1 × 3 × height × width RGB bytes, of any multiple of the stride, to these steps."""
    graph = Graph(USUAL_OPSET)
    values = Writer(graph, architecture, tensors).network(plan, graph.value("pixels").cast(np.float32), 255)
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, 3, "height", "width"])
    shapes = [
        helper.make_tensor_value_info(values[step].name, TensorProto.FLOAT, [1, step.channels, None, None])
        for step in outputs
    ]
    return graph.model([pixels], shapes).SerializeToString()


class Writer:
    def __init__(
        self,
        graph: Graph,
        architecture: Architecture,
        tensors: Mapping[str, Array],
        kind: Any = np.float32,
        ranges: Mapping[Step, Range] | None = None,
        rounds_moves: bool = True,
    ) -> None:
        """`kind` is the network's type of float. A step with a range is held in 8 bits, as is what convolves it.

        Rounding a value again after it has only moved changes nothing. ONNX Runtime needs it, and it slows OpenVINO.
        """
        self._graph, self._architecture, self._tensors = graph, architecture, tensors
        self._kind, self._ranges, self._rounds_moves = kind, ranges or {}, rounds_moves
        self._halves: dict[Step, list[Value]] = {}

    def network(self, plan: Plan, planes: Value, full_scale: float) -> dict[Step, Value]:
        gain, bias = input_gain_and_bias(self._architecture, full_scale)
        planes = planes * gain if (gain != 1).any() else planes
        planes = planes + bias if bias.any() else planes
        values = {
            plan.image: self._rounded(plan.image, planes if self._kind == np.float32 else planes.cast(self._kind))
        }
        in_float = plan.sparse_steps | set(plan.outputs)
        for step in plan.steps:
            inputs = [values[source] for source in step.inputs]
            values[step] = self._rounded(step, self._write(step, inputs, step not in in_float))
        return values

    def _write(self, step: Step, inputs: list[Value], may_round: bool) -> Value:
        graph = self._graph
        match step.operation:
            case "unit":
                convolved = self._convolution(step, inputs[0], may_round)
                return self._activation(convolved, self._architecture.activation_of(step.name))
            case "projection" | "spread":
                return self._convolution(step, inputs[0], may_round=False)
            case "mean":
                return graph.node("GlobalAveragePool", *inputs)
            case "half":
                if step.inputs[0] not in self._halves:
                    count = {"num_outputs": 2} if graph.opset >= 18 else {}
                    self._halves[step.inputs[0]] = graph.outputs_of("Split", 2, *inputs, axis=1, **count)
                return self._halves[step.inputs[0]][step.step]
            case "pool":
                return graph.node(
                    "MaxPool", *inputs, kernel_shape=[step.kernel] * 2, pads=[step.padding] * 4, strides=[1, 1]
                )
            case "upsample":
                modes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
                region: Any = graph.value("") if graph.opset >= 13 else []
                return graph.node("Resize", *inputs, region, [1, 1, step.step, step.step], **modes)
            case "concat":
                return graph.cat(inputs, 1)
            case _:
                return graph.node("Add", *inputs)

    def _convolution(self, step: Step, source: Value, may_round: bool) -> Value:
        graph, (kernel, bias) = self._graph, kernel_and_bias(step, self._tensors, self._architecture.epsilon)
        if may_round and (held := self._ranges.get(step.inputs[0])):
            integers, scales, bias = quantised_kernel(step, kernel, bias, held)
            stored = graph.constant(integers, np.int8), scales, graph.constant(0 * scales, np.int8)
            weights = graph.node("DequantizeLinear", *stored, axis=0)
        else:
            weights = graph.constant(kernel, self._kind, f"{step.name}.kernel")
        return graph.node(
            "ConvTranspose" if step.operation == "spread" else "Conv",
            source,
            weights,
            graph.constant(bias, self._kind, f"{step.name}.bias"),
            kernel_shape=[step.kernel] * 2,
            strides=[step.step] * 2,
            pads=[step.padding] * 4,
            dilations=[step.dilation] * 2,
            group=step.groups,
        )

    def _rounded(self, step: Step, value: Value) -> Value:
        if (held := self._ranges.get(step)) is None or (step.only_moves and not self._rounds_moves):
            return value
        grid = self._graph.constant(held.scale), self._graph.constant(held.zero, np.uint8)
        return self._graph.node("DequantizeLinear", self._graph.node("QuantizeLinear", value, *grid), *grid)

    def _activation(self, source: Value, activation: Activation) -> Value:
        graph = self._graph
        match activation.name:
            case "SiLU":
                return source * source.sigmoid()
            case "ReLU6":
                return graph.node("Clip", source, graph.constant(0, self._kind), graph.constant(6, self._kind))
            case "LeakyReLU":
                return graph.node("LeakyRelu", source, alpha=float(activation.slope))
            case "Hardswish":
                return source * graph.node("HardSigmoid", source, alpha=1 / 6)
            case "Mish":
                return source * graph.node("Tanh", graph.node("Softplus", source))
            case "ReLU":
                return graph.node("Relu", source)
            case _:
                return source
