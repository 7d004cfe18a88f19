"""The exported ONNX model, with the inputs and outputs that YOLO pipelines expect."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from lookonce.backends.onnx.values import OnnxBuilder, Value
from lookonce.backends.onnx.writer import Precision, Writer
from lookonce.checkpoints.exported import dense_output_name
from lookonce.export.job import ExportJob
from lookonce.export.onnx_detections import best_detections, detections_after_nms
from lookonce.geometry.anchors import anchor_points, anchor_points_of
from lookonce.network.passes.sparse import split_sparse


def onnx_model(job: ExportJob, *, half: bool, requantises_moves: bool) -> Any:
    """Build the model, without metadata. `Precision` explains `requantises_moves`."""
    builder, head, options = OnnxBuilder(job.options.opset), job.weights.graph.head, job.options
    if job.weights.custom_blocks:
        from lookonce.export.tracing import trace_into

        outputs = trace_into(builder, job, half=half)
    else:
        outputs = _write_network(
            builder, job, Precision(np.float16 if half else np.float32, job.ranges, requantises_moves)
        )
    if job.gives_detections:
        select = best_detections if job.one_to_one else detections_after_nms
        outputs[0] = select(builder, outputs[0], head, options)
    for index, output in enumerate(outputs):
        builder.rename(output, f"output{index}")
    batch = "batch" if options.dynamic else options.batch
    images, *declared = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, *shape]) for name, shape in _shapes(job).items()
    )
    return builder.model([images], declared)


def _write_network(builder: OnnxBuilder, job: ExportJob, precision: Precision) -> list[Value]:
    """Add the network and its decoding. That is in fp32, since 16 bits would round a coordinate by half a pixel."""
    graph, images = job.weights.graph, builder.value("images")
    head = graph.head
    values = Writer(builder, graph, job.weights.tensors, precision).write(images, 1, head.outputs)
    for index, node in enumerate(split_sparse(graph).dense_outputs):
        values[node.name] = builder.rename(values[node.name], dense_output_name(index))
    if precision.dtype != np.float32:
        values |= {node.name: values[node.name].cast(np.float32) for node in head.outputs}
    if job.options.dynamic:
        anchors = anchor_points_of(builder, images, head.strides)
    else:
        anchors = builder.constant(anchor_points(job.shape, head.strides).T[None])
    decoded, *prototypes = head.decode(builder, head.gather(builder, values), anchors)
    # The prototypes keep their name as a dense output, and get another as an output of the model.
    return [decoded, *(builder.node("Identity", value) for value in prototypes)]


def _shapes(job: ExportJob) -> dict[str, list[int | str]]:
    """Return the shapes of the input and the outputs, without the batch."""
    head, is_dynamic = job.weights.graph.head, job.options.dynamic

    def sides(stride: int, prefix: str = "") -> list[int | str]:
        return [f"{prefix}height", f"{prefix}width"] if is_dynamic else [side // stride for side in job.shape]

    shapes: dict[str, list[int | str]] = {"images": [3, *sides(1)], "output0": [head.classes]}
    if job.gives_detections:
        shapes["output0"] = [job.options.max_det, 6 + head.extras]
    elif head.levels:
        points = "anchors" if is_dynamic else len(anchor_points(job.shape, head.strides))
        shapes["output0"] = [4 + head.classes + head.extras, points]
    if head.prototypes:
        shapes["output1"] = [head.extras, *sides(head.prototypes[0].output_stride, "mask_")]
    return shapes
