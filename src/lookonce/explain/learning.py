"""The parts of an explanation that need torch."""

from typing import NamedTuple

import torch

from lookonce.engines.base import planes_of
from lookonce.engines.torch_engine import to_array
from lookonce.explain.trace import Trace
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array, Shape
from lookonce.nn.heads import Logits
from lookonce.nn.network import Network
from lookonce.options.train import TrainOptions
from lookonce.training.losses import loss_for
from lookonce.training.losses.detection import DetectionLoss
from lookonce.training.targets import make_targets
from lookonce.weights.weights import Weights


class Lesson(NamedTuple):
    losses: dict[str, float]
    picks: list[tuple[int, int, float]]  # a point, its label, and its class target


def lesson(weights: Weights, trace: Trace, labels: Instances, shape: Shape) -> Lesson:
    """What a step of training would make of this image, with the default gains. `labels` are in the input's pixels."""
    parts = (trace.classes, trace.boxes, trace.extras, trace.prototypes)
    logits = Logits._make(None if part is None else torch.tensor(part)[None] for part in parts)
    loss, targets = loss_for(weights, TrainOptions()), make_targets([labels], shape, weights.plan)
    picks = []
    if isinstance(loss, DetectionLoss):
        columns = (column.tolist() for column in vars(loss.assigned(logits, targets)).values())
        picks = [pick for pick in zip(*columns, strict=True) if pick[2] > 0]
    return Lesson(dict(zip(loss.names, loss(logits, targets).tolist(), strict=True)), picks)


@torch.inference_mode()
def trace_in_torch(weights: Weights, image: Array, rows: list[int]) -> Trace:
    network, planes = Network(weights.architecture, weights.tensors).fold_norms(), torch.tensor(planes_of(image)) / 255
    outputs, logits = network.row_outputs(planes), network.from_planes(planes)
    boxes, extras, prototypes = (None if part is None else to_array(part[0]) for part in logits[1:])
    features = {row: to_array(outputs[row][0]) for row in rows}
    return Trace(features, to_array(logits.classes[0]), boxes, extras, prototypes)
