"""The exported ONNX model, with the inputs and outputs that YOLOv8 pipelines expect."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from lookonce.architecture.outputs import decoded, dense_name, points_of
from lookonce.architecture.plan import ABSENT
from lookonce.architecture.steps import Step
from lookonce.export.suppression import suppressed
from lookonce.geometry.candidates import grid_points
from lookonce.geometry.types import Shape
from lookonce.graph.onnx_graph import Writer
from lookonce.graph.onnx_values import Graph, Value
from lookonce.graph.quantisation import Range
from lookonce.options.export import ExportOptions
from lookonce.weights.weights import Weights


def onnx_model(weights: Weights, shape: Shape, options: ExportOptions, ranges: Mapping[Step, Range]) -> Any:
    graph = Graph(options.opset)
    if weights.plug_ins:
        from lookonce.export.tracing import trace_into

        outputs = trace_into(graph, weights, shape, options)
    else:
        outputs = _written(graph, weights, shape, options, ranges)
    if options.nms:
        outputs[0] = suppressed(graph, outputs[0], weights.architecture.output, options)
    for index, output in enumerate(outputs):
        graph.rename(output, f"output{index}")
    images, *shapes = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch" if options.dynamic else options.batch, *sides])
        for name, sides in _shapes(weights, shape, options).items()
    )
    return graph.model([images], shapes)


def _written(
    graph: Graph, weights: Weights, shape: Shape, options: ExportOptions, ranges: Mapping[Step, Range]
) -> list[Value]:
    """Only the network is in 16 bits: they would round a coordinate by half a pixel."""
    plan, images, kind = weights.plan, graph.value("images"), np.float16 if options.half else np.float32
    writer = Writer(graph, weights.architecture, weights.tensors, kind, ranges, options.format == "onnx")
    values = writer.network(plan, images, 1)
    for index, step in enumerate(dict.fromkeys(plan.dense_outputs)):
        values[step] = graph.rename(values[step], dense_name(index))

    def output(step: Step) -> Value:
        return values[step].cast(np.float32) if options.half else values[step]

    if not plan.levels:
        return [graph.fold(output(plan.outputs[0]), -1).softmax(1)]

    def of_all_points(branch: str, filling: float = 0.0) -> Value | None:
        parts = []
        for level, margins in zip(plan.levels, plan.margins, strict=True):
            if (step := getattr(level, branch)) is None:
                return None
            part, (before, after) = graph.fold(output(step), step.channels, -1), getattr(margins, branch, (0, 0))
            pads = graph.integers([0, before, 0, 0, after, 0])
            parts.append(graph.node("Pad", part, pads, filling) if before or after else part)
        return graph.cat(parts, 2)

    boxes, classes, extras = of_all_points("boxes"), of_all_points("classes", ABSENT), of_all_points("extras")
    points = (
        points_of(graph, images, plan.strides)
        if options.dynamic
        else graph.constant(grid_points(shape, plan.strides).T[None])
    )
    first = decoded(graph, weights.architecture.output, points, boxes, classes, extras)
    return [first, graph.node("Identity", output(plan.whole))] if plan.whole else [first]


def _shapes(weights: Weights, shape: Shape, options: ExportOptions) -> dict[str, list[int | str]]:
    """Without the batch."""
    plan, classes = weights.plan, len(weights.names)

    def sides(stride: int, prefix: str = "") -> list[int | str]:
        return [f"{prefix}height", f"{prefix}width"] if options.dynamic else [side // stride for side in shape]

    shapes: dict[str, list[int | str]] = {"images": [3, *sides(1)], "output0": [classes]}
    if plan.levels:
        extras = weights.architecture.output.settings.get("extras", 0)
        points = "anchors" if options.dynamic else len(grid_points(shape, plan.strides))
        shapes["output0"] = [options.max_det, 6 + extras] if options.nms else [4 + classes + extras, points]
        if plan.whole:
            shapes["output1"] = [plan.whole.channels, *sides(plan.whole.stride, "mask_")]
    return shapes
