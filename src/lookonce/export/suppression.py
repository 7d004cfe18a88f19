"""Non-maximum suppression inside an ONNX graph. It keeps what `predict` keeps."""

import numpy as np
from onnx import TensorProto, helper

from lookonce.architecture.rows import Row
from lookonce.geometry.rotated import CORNER_SIGNS
from lookonce.geometry.types import Array
from lookonce.graph.onnx_values import Graph, Value
from lookonce.options.export import ExportOptions


def suppressed(graph: Graph, output: Value, head: Row, options: ExportOptions) -> Value:
    """From the decoded output to batch × max_det × (box, score, class, extras), best first and filled with zeros.

    An upright box is x1, y1, x2, y2, and a rotated one centre x, centre y, width and height, with its angle last.
    """
    classes, extras = head.settings["classes"], head.settings.get("extras", 0)
    centres, sides, chances = output[:, :2], output[:, 2:4], output[:, 4 : 4 + classes]
    scores, numbers = chances.amax(1), graph.node("ArgMax", chances, axis=1).cast(np.float32)
    groups = numbers * float(not options.agnostic_nms)
    if head.block == "OBB":
        boxes, kept = output[:, :4], _rotated(graph, output[:, :4], output[:, 4 + classes :], scores, groups, options)
    else:
        boxes = graph.cat([centres - sides * 0.5, centres + sides * 0.5], 1)
        kept = _upright(graph, boxes, scores, groups, options)
    rows = graph.cat([boxes, scores, numbers, *([output[:, 4 + classes :]] if extras else [])], 1)
    padding = graph.integers([0, 0, 0, 0, 0, options.max_det])  # for an input with fewer points than that
    best, places = graph.outputs_of("TopK", 2, graph.node("Pad", kept, padding), graph.integers([options.max_det]))
    places = graph.node("Tile", places, graph.integers([1, 6 + extras, 1]))
    chosen = graph.node("GatherElements", graph.node("Pad", rows, padding), places, axis=2)
    return (chosen * (best > 0.0).cast(np.float32)).permute(0, 2, 1)


def _upright(graph: Graph, boxes: Value, scores: Value, groups: Value, options: ExportOptions) -> Value:
    """The scores, batch × 1 × points, with 0 for what is suppressed."""
    spacing = graph.fold(abs(boxes), 1, -1).amax(2) * 2.0 + 1.0  # groups lie side by side and never touch
    apart = (boxes + groups * spacing).permute(0, 2, 1)
    limits = graph.integers([options.max_det]), [options.iou], [options.conf]
    kept = graph.node("NonMaxSuppression", apart, scores, *limits)
    return graph.node("ScatterND", scores * 0.0, kept, graph.node("GatherND", scores, kept))


def _rotated(graph: Graph, boxes: Value, angles: Value, scores: Value, groups: Value, options: ExportOptions) -> Value:
    """As `_upright`. ONNX has no such operator, so a loop takes each image's best box and strikes out its rivals."""
    body = Graph(graph.opset, graph.numbers)
    carried = [f"loop_{name}" for name in ("turn", "going", "waiting", "kept")]
    _, _, waiting, kept = map(body.value, carried)
    columns = graph.cat([boxes, angles.cos(), angles.sin(), groups, (scores * 0.0 + 1.0).cumsum(2)], 1)
    everyone = body.value(columns.name)
    place = body.node("Tile", body.node("ArgMax", waiting, axis=2), body.integers([1, 8, 1]))
    best = body.node("GatherElements", everyone, place, axis=2)
    is_best, is_alike = (abs(everyone[:, at : at + 1] - best[:, at : at + 1]) < 0.5 for at in (7, 6))
    shared, areas = _shared_area(body, everyone, best), [part[:, 2:3] * part[:, 3:4] for part in (everyone, best)]
    is_beaten = body.node("And", is_alike, shared > (areas[0] + areas[1] - shared) * options.iou)
    remaining = body.where(body.node("Or", is_best, is_beaten), 0.0, waiting)
    going = body.node("ReduceMax", remaining, keepdims=0) > 0.0
    results = going, remaining, body.maximum(kept, body.where(is_best, waiting, 0.0))

    kinds = (TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT, TensorProto.FLOAT)
    shapes: list[list[int | None]] = [[], [], [None, 1, None], [None, 1, None]]
    inputs = list(map(helper.make_tensor_value_info, carried, kinds, shapes))
    outputs = list(map(helper.make_tensor_value_info, (value.name for value in results), kinds[1:], shapes[1:]))
    loop = helper.make_graph(body.nodes, "suppression", inputs, outputs, body.constants)
    starts = graph.where(scores > options.conf, scores, 0.0), scores * 0.0
    return graph.outputs_of("Loop", 2, graph.integers(options.max_det), graph.constant(True, bool), *starts, body=loop)[
        1
    ]


def _shared_area(graph: Graph, first: Value, second: Value) -> Value:
    """As in `geometry.rotated`. Rows are x, y, width, height, cosine and sine; the second has one box an image."""
    (x, y, width, height, cosine, sine), (x0, y0, width0, height0, cosine0, sine0) = (
        [boxes[:, at : at + 1] for at in range(6)] for boxes in (first, second)
    )

    def held(value: Value, reach: Value) -> Value:
        return graph.minimum(graph.maximum(value, -reach), reach)

    def corners(signs: Array) -> tuple[Value, Value]:
        along, across = width * signs[None, :, :1], height * signs[None, :, 1:]
        right, down = x - x0 + along * cosine - across * sine, y - y0 + along * sine + across * cosine
        return right * cosine0 + down * sine0, down * cosine0 - right * sine0

    (x1, y1), (x2, y2) = corners(CORNER_SIGNS), corners(np.roll(CORNER_SIGNS, -1, axis=0))
    left, right = held(x1, width0 * 0.5), held(x2, width0 * 0.5)
    run = graph.where(abs(x2 - x1) < 1e-6, 1.0, x2 - x1)
    ends = [y1 + (y2 - y1) * graph.minimum(graph.maximum((end - x1) / run, 0.0), 1.0) for end in (left, right)]
    low, high = graph.minimum(*ends), graph.maximum(*ends)
    floor, ceiling = held(low, height0 * 0.5), held(high, height0 * 0.5)
    total = (floor - low) * floor + (ceiling - floor) * (ceiling + floor) * 0.5 + (high - ceiling) * ceiling
    areas = (right - left) * graph.where(high - low > 0.02, total / graph.maximum(high - low, 0.02), floor)
    return abs(areas[:, :1] + areas[:, 1:2] + areas[:, 2:3] + areas[:, 3:])
