"""The same graph as `onnx_graph`, built in OpenVINO's own terms: importing `onnx` takes longer than compiling."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lookonce.architecture.plan import Plan
from lookonce.architecture.rows import Activation, Architecture
from lookonce.architecture.steps import Step
from lookonce.geometry.types import Array
from lookonce.graph.folding import input_gain_and_bias, kernel_and_bias
from lookonce.graph.openvino_import import openvino

operators = openvino.opset13


def build_model(architecture: Architecture, plan: Plan, tensors: Mapping[str, Array], outputs: list[Step]) -> Any:
    pixels = operators.parameter([1, 3, -1, -1], np.uint8)
    planes = operators.convert(pixels, np.float32)
    gain, bias = input_gain_and_bias(architecture, 255)
    planes = operators.multiply(planes, gain)
    values = {plan.image: operators.add(planes, bias) if bias.any() else planes}
    splits: dict[Step, Any] = {}
    left_out = plan.sparse_steps
    for step in (step for step in plan.steps if step not in left_out):
        inputs = [values[source] for source in step.inputs]
        match step.operation:
            case "unit" | "projection" | "spread":
                output = _convolution(step, inputs[0], *kernel_and_bias(step, tensors, architecture.epsilon))
                if step.operation == "unit":
                    output = _activation(output, architecture.activation_of(step.name))
            case "half":
                if step.inputs[0] not in splits:
                    splits[step.inputs[0]] = operators.split(inputs[0], np.int64(1), 2)
                output = splits[step.inputs[0]].output(step.step)
            case "pool":
                padding = [step.padding] * 2
                output = operators.max_pool(inputs[0], [1, 1], [1, 1], padding, padding, [step.kernel] * 2).output(0)
            case "upsample":
                modes = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
                scales, axes = np.full(2, step.step, np.float32), np.array([2, 3])
                output = operators.interpolate(inputs[0], scales, "nearest", "scales", axes=axes, **modes)
            case "mean":
                output = operators.reduce_mean(inputs[0], np.array([2, 3]), keep_dims=True)
            case "concat":
                output = operators.concat(inputs, 1)
            case _:
                output = operators.add(*inputs)
        values[step] = output
    return openvino.Model([values[step] for step in outputs], [pixels])


def _convolution(step: Step, source: Any, kernel: Array, bias: Array) -> Any:
    geometry = [step.step] * 2, [step.padding] * 2, [step.padding] * 2, [step.dilation] * 2
    if step.operation == "spread":
        output = operators.convolution_backprop_data(source, kernel, geometry[0])
    elif step.groups == 1:
        output = operators.convolution(source, kernel, *geometry)
    else:
        output = operators.group_convolution(source, kernel.reshape(step.groups, -1, *kernel.shape[1:]), *geometry)
    return operators.add(output, bias.reshape(1, -1, 1, 1))


def _activation(source: Any, activation: Activation) -> Any:
    match activation.name:
        case "Identity":
            return source
        case "ReLU6":
            return operators.clamp(source, 0, 6)
        case "LeakyReLU":
            return operators.prelu(source, np.array([activation.slope], np.float32))
        case name:
            return getattr(operators, {"SiLU": "swish", "Hardswish": "hswish"}.get(name, name.lower()))(source)
