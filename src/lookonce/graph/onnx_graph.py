"""Writes the ONNX graph of a network straight from its steps and tensors, with BatchNorm folded away."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from lookonce.architecture.plan import unroll
from lookonce.architecture.rows import Activation, Architecture
from lookonce.architecture.steps import Step
from lookonce.geometry.types import Array
from lookonce.graph.folding import input_gain_and_bias, kernel_and_bias

_OPSET = 18
_IR_VERSION = 8


def write_graph(architecture: Architecture, tensors: Mapping[str, Array]) -> bytes:
    """The input is 1 × height × width × 3 RGB bytes, of any multiple of the stride.

    The outputs are those of `Plan.outputs`, each 1 × rows × columns × channels.
    Decoding is left to the caller, who needs it only for the few points that pass the threshold.
    """
    writer = _Writer(architecture, tensors)
    outputs = [
        helper.make_tensor_value_info(
            writer.node("Transpose", [writer.values[step]], perm=[0, 2, 3, 1]),
            TensorProto.FLOAT,
            [1, None, None, step.channels],
        )
        for step in writer.plan.outputs
    ]
    pixels = helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, "height", "width", 3])
    graph = helper.make_graph(writer.nodes, "lookonce", [pixels], outputs, writer.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
    return model.SerializeToString()


class _Writer:
    def __init__(self, architecture: Architecture, tensors: Mapping[str, Array]) -> None:
        self.architecture, self.tensors = architecture, tensors
        self.plan = unroll(architecture)
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []
        self.values: dict[Step, str] = {}

        planes = self.node("Transpose", [self.node("Cast", ["pixels"], to=TensorProto.FLOAT)], perm=[0, 3, 1, 2])
        gain, bias = input_gain_and_bias(architecture, 255)
        planes = self.node("Mul", [planes, self.constant(gain)])
        self.values[self.plan.image] = self.node("Add", [planes, self.constant(bias)]) if bias.any() else planes
        for step in self.plan.steps:
            self.values[step] = self.write(step, [self.values[source] for source in step.inputs])

    def write(self, step: Step, inputs: list[str]) -> str:
        match step.operation:
            case "unit":
                return self.activation(self.convolution(step, inputs[0]), self.architecture.activation_of(step.name))
            case "mean":
                return self.node("GlobalAveragePool", inputs)
            case "projection" | "spread":
                return self.convolution(step, inputs[0])
            case "half":
                return self.half(inputs[0], step.step)
            case "pool":
                return self.node("MaxPool", inputs, kernel_shape=[step.kernel] * 2, pads=[step.padding] * 4)
            case "upsample":
                scales = self.constant([1, 1, step.step, step.step])
                modes = {"mode": "nearest", "nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
                return self.node("Resize", [inputs[0], "", scales], **modes)
            case "concat":
                return self.node("Concat", inputs, axis=1)
            case _:
                return self.node("Add", inputs)

    def convolution(self, step: Step, source: str) -> str:
        kernel, bias = kernel_and_bias(step, self.tensors, self.architecture.epsilon)
        return self.node(
            "ConvTranspose" if step.operation == "spread" else "Conv",
            [source, self.constant(kernel), self.constant(bias)],
            strides=[step.step] * 2,
            pads=[step.padding] * 4,
            dilations=[step.dilation] * 2,
            group=step.groups,
        )

    def half(self, source: str, which: int) -> str:
        halves = [f"{source}.0", f"{source}.1"]
        if which == 0:
            self.nodes.append(helper.make_node("Split", [source], halves, axis=1, num_outputs=2))
        return halves[which]

    def activation(self, source: str, activation: Activation) -> str:
        match activation.name:
            case "SiLU":
                return self.node("Mul", [source, self.node("Sigmoid", [source])])
            case "ReLU6":
                return self.node("Clip", [source, self.constant(0), self.constant(6)])
            case "LeakyReLU":
                return self.node("LeakyRelu", [source], alpha=float(activation.slope))
            case name:
                return self.node({"ReLU": "Relu", "Hardswish": "HardSwish"}.get(name, name), [source])

    def node(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name
