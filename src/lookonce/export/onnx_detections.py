"""Picking the final detections inside an ONNX graph, as `predict` picks them.

The input is the decoded output, batch × (4 + classes + extras) × points. The result is batch × max_det × (box, score,
class, extras), best first. An upright box is x1, y1, x2, y2. A rotated one is centre x, centre y, width and height, and
has its angle last.
"""

import numpy as np
from onnx import TensorProto, helper

from lookonce.backends.onnx.values import OnnxBuilder, Value
from lookonce.geometry.rotated import shared_area
from lookonce.network.heads.head import Head
from lookonce.options.export import ExportOptions

_FP32_TOLERANCE = 0.02  # pixels


def detections_after_nms(builder: OnnxBuilder, decoded: Value, head: Head, options: ExportOptions) -> Value:
    """Keep each point's best class, and apply NMS. The rows that are left over are zeros."""
    scores, classes = _best_class(builder, decoded[:, 4 : 4 + head.classes])
    groups = classes * float(not options.agnostic_nms)
    if head.task == "obb":
        rotated = builder.concat([decoded[:, :2], abs(decoded[:, 2:4]), decoded[:, 4 + head.classes :]], 1)
        surviving = _rotated_nms(builder, rotated, scores, groups, options)
    else:
        surviving = _upright_nms(builder, _corners(builder, decoded), scores, groups, options)
    rows = _rows(builder, decoded, head, scores, classes)
    best, places = _top(builder, surviving, options.max_det)
    chosen = _take(builder, _padded(builder, rows, options.max_det), places, 6 + head.extras)
    return builder.permute(chosen * (best > 0.0).cast(np.float32), 0, 2, 1)


def best_detections(builder: OnnxBuilder, decoded: Value, head: Head, options: ExportOptions) -> Value:
    """Keep the best pairs of a point and a class, without NMS. Those are all at the points with the best classes."""
    count, channels = options.max_det, 4 + head.classes + head.extras
    _, places = _top(builder, builder.amax(decoded[:, 4 : 4 + head.classes], 1), count)
    decoded = _take(builder, _padded(builder, decoded, count), places, channels)
    probabilities = decoded[:, 4 : 4 + head.classes]
    if options.agnostic_nms:
        scores, classes = _best_class(builder, probabilities)
    else:
        scores, pairs = builder.outputs_of(
            "TopK", 2, builder.reshape_channels(probabilities, 1), builder.integers([count])
        )
        class_numbers = pairs / builder.integers(count)
        decoded = _take(builder, decoded, pairs - class_numbers * builder.integers(count), channels)
        classes = class_numbers.cast(np.float32)
    return builder.permute(_rows(builder, decoded, head, scores, classes), 0, 2, 1)


def _best_class(builder: OnnxBuilder, probabilities: Value) -> tuple[Value, Value]:
    return builder.amax(probabilities, 1), builder.node("ArgMax", probabilities, axis=1).cast(np.float32)


def _corners(builder: OnnxBuilder, decoded: Value) -> Value:
    centres, half_sides = decoded[:, :2], abs(decoded[:, 2:4]) * 0.5
    return builder.concat([centres - half_sides, centres + half_sides], 1)


def _rows(builder: OnnxBuilder, decoded: Value, head: Head, scores: Value, classes: Value) -> Value:
    """Return batch × (box, score, class, extras) × points."""
    boxes = decoded[:, :4] if head.task == "obb" else _corners(builder, decoded)
    extras = [decoded[:, 4 + head.classes :]] if head.extras else []
    return builder.concat([boxes, scores, classes, *extras], 1)


def _padded(builder: OnnxBuilder, value: Value, count: int) -> Value:
    """Add `count` points of zeros, for an input that has fewer points than the output has rows."""
    return builder.node("Pad", value, builder.integers([0, 0, 0, 0, 0, count]))


def _top(builder: OnnxBuilder, scores: Value, count: int) -> list[Value]:
    """Return the best scores, and their places among the `_padded` points."""
    return builder.outputs_of("TopK", 2, _padded(builder, scores, count), builder.integers([count]))


def _take(builder: OnnxBuilder, value: Value, places: Value, channels: int) -> Value:
    """Pick the points at `places`, which is batch × 1 × N."""
    return builder.node(
        "GatherElements", value, builder.node("Tile", places, builder.integers([1, channels, 1])), axis=2
    )


def _upright_nms(builder: OnnxBuilder, boxes: Value, scores: Value, groups: Value, options: ExportOptions) -> Value:
    """Use the runtime's own operator. Returns the scores, batch × 1 × points, with 0 for what is suppressed."""
    spacing = builder.amax(builder.reshape_channels(abs(boxes), 1), 2) * 2.0 + 1.0  # so that groups never touch
    apart = builder.permute(boxes + groups * spacing, 0, 2, 1)
    limits = builder.integers([options.max_det]), [options.iou], [options.conf]
    kept = builder.node("NonMaxSuppression", apart, scores, *limits)
    return builder.node("ScatterND", scores * 0.0, kept, builder.node("GatherND", scores, kept))


def _rotated_nms(builder: OnnxBuilder, boxes: Value, scores: Value, groups: Value, options: ExportOptions) -> Value:
    """As `_upright_nms`. ONNX has no such operator, so a `Loop` takes each image's best box and drops its rivals."""
    point_numbers = (scores * 0.0 + 1.0).cumsum(2)
    columns = builder.concat([boxes, groups, point_numbers], 1)

    body = OnnxBuilder(builder.opset, builder.numbers)
    carried = [f"loop_{name}" for name in ("turn", "going", "waiting", "kept")]
    _, _, waiting, kept = map(body.value, carried)
    everyone = body.value(columns.name)
    best = _take(body, everyone, body.node("ArgMax", waiting, axis=2), 7)
    same_group = abs(everyone[:, 5:6] - best[:, 5:6]) < 0.5
    is_best = abs(everyone[:, 6:] - best[:, 6:]) < 0.5
    shared = shared_area(body, everyone, best, _FP32_TOLERANCE)
    union = everyone[:, 2:3] * everyone[:, 3:4] + best[:, 2:3] * best[:, 3:4] - shared
    is_suppressed = body.node("And", same_group, shared > union * options.iou)
    remaining = body.where(body.node("Or", is_best, is_suppressed), 0.0, waiting)
    going = body.node("ReduceMax", remaining, keepdims=0) > 0.0
    results = going, remaining, body.maximum(kept, body.where(is_best, waiting, 0.0))

    types = (TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT, TensorProto.FLOAT)
    shapes: list[list[int | None]] = [[], [], [None, 1, None], [None, 1, None]]
    inputs = list(map(helper.make_tensor_value_info, carried, types, shapes))
    outputs = list(map(helper.make_tensor_value_info, (value.name for value in results), types[1:], shapes[1:]))
    loop = helper.make_graph(body.nodes, "nms", inputs, outputs, body.constants)
    limits = builder.integers(options.max_det), builder.constant(True, bool)
    starts = builder.where(scores > options.conf, scores, 0.0), scores * 0.0
    _, surviving = builder.outputs_of("Loop", 2, *limits, *starts, body=loop)
    return surviving
