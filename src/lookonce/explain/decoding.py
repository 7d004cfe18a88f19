"""The way from anchor points to detections: how each box is decoded, and what NMS removes."""

from dataclasses import dataclass, replace

import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.explain import drawing
from lookonce.explain.trace import Trace
from lookonce.geometry.anchors import anchor_points
from lookonce.geometry.array_ops import softmax
from lookonce.geometry.candidates import Selection, logit
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.options.modes import ExplainOptions
from lookonce.prediction.predictor import DEFAULT_MAX_OBJECTS
from lookonce.report.charts import Axis, Chart, Line
from lookonce.tasks import task_named

_BOXES_SHOWN = 12
_CANDIDATES_DRAWN = 2000


@dataclass(frozen=True)
class DecodedBox:
    name: str
    score: float
    anchor: list[float]  # x, y and stride, in the input's pixels
    corners: list[float]  # x1, y1, x2, y2 in the photo's pixels
    degrees: float | None  # of a rotated box
    image: str
    raw_sides: Array  # left, top, right and bottom × bins, as the branch gives them

    @property
    def distributions(self) -> list[Chart]:
        """For a head with bins: each side's probabilities, with an upright line at their mean."""
        bins, charts = np.arange(self.raw_sides.shape[1]), []
        x_axis, y_axis = Axis.over("distance, in strides", bins), Axis.over("probability", [0, 1])
        for side, probabilities in zip(("left", "top", "right", "bottom"), softmax(self.raw_sides), strict=True):
            mean = float(probabilities @ bins)
            lines = [Line("", list(zip(bins, probabilities, strict=True))), Line("", [(mean, 0), (mean, 1)])]
            charts.append(Chart(f"{side}: {mean:.2f} strides", x_axis, y_axis, lines))
        return charts

    @property
    def distances(self) -> list[tuple[str, float]]:
        """For a head without bins: each side and its distance, in strides."""
        return list(zip(("left", "top", "right", "bottom"), self.raw_sides[:, 0].tolist(), strict=True))


@dataclass(frozen=True)
class Decoding:
    boxes: list[DecodedBox]
    anchor_points: int
    candidates: int  # the anchor points that score above `conf`
    detections: int
    before_nms: str  # an image
    after_nms: str

    @property
    def reaches_max_det(self) -> bool:
        return self.detections == DEFAULT_MAX_OBJECTS


def follow_decoding(
    weights: Weights, traced: Trace, image: Array, letterbox: Letterbox, options: ExplainOptions
) -> Decoding:
    """Decode the outputs as `predict` does. If no anchor point passes `conf`, the best one's box is still shown."""
    head, decode, shape = weights.graph.head, task_named(weights.task).decode, letterbox.padded
    anchors = anchor_points(shape, head.strides)
    best_logits = traced.class_logits.max(axis=1)
    passing = np.flatnonzero(best_logits > logit(options.conf))
    points = passing if len(passing) else best_logits.argmax(keepdims=True)
    candidates = head.candidates(traced.at(points), anchors[points])

    selection = Selection(options.conf, options.iou, DEFAULT_MAX_OBJECTS)
    unchanged = Letterbox(shape, shape, shape)  # leaves objects in the input's pixels
    before = decode(candidates, replace(selection, iou=None, max_det=_CANDIDATES_DRAWN), unchanged)
    after = decode(candidates, selection, unchanged)
    in_photo = decode(candidates, selection, letterbox)

    assert after.scores is not None
    boxes = []
    for index in range(min(len(after), _BOXES_SHOWN)):
        number, score = int(after.classes[index]), float(after.scores[index])
        point = points[np.abs(candidates.scores[:, number] - score).argmin()]  # a detection does not record its point
        boxes.append(
            DecodedBox(
                name=weights.names[number],
                score=score,
                anchor=anchors[point].tolist(),
                corners=in_photo.boxes[index].tolist(),
                degrees=None if after.rotated is None else np.degrees(after.rotated[index, 4]),
                image=drawing.close_up(image, after[index : index + 1], anchors[point]),
                raw_sides=traced.outputs.boxes[0, :, point].reshape(4, -1),
            )
        )
    if not len(passing):
        before, after = before[:0], after[:0]
    return Decoding(
        boxes=boxes,
        anchor_points=len(anchors),
        candidates=len(passing),
        detections=len(after),
        before_nms=drawing.with_thin_boxes(image, before),
        after_nms=drawing.with_objects(image, after, weights),
    )
