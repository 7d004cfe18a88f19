"""What a step of training would make of the photo. This part of an explanation needs torch."""

from typing import NamedTuple

import torch

from lookonce.checkpoints.weights import Weights
from lookonce.explain.trace import Trace
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Shape
from lookonce.network.heads.head import HeadOutputs
from lookonce.options.train import TrainOptions
from lookonce.training.losses import loss_for
from lookonce.training.losses.detection import DetectionLoss
from lookonce.training.losses.targets import make_targets


class Lesson(NamedTuple):
    losses: dict[str, float]
    picks: list[tuple[int, int, float]]  # an anchor point, its label, and its class target


def lesson(weights: Weights, trace: Trace, labels: Instances, shape: Shape) -> Lesson:
    """Compute the assignment and the loss, with the default gains. `labels` are in the input's pixels."""
    outputs = HeadOutputs._make(None if part is None else torch.tensor(part) for part in trace.outputs)
    loss, targets = loss_for(weights, TrainOptions()), make_targets([labels], shape, weights.graph.head)
    picks = []
    if isinstance(loss, DetectionLoss):
        assignment = loss.assign(outputs, targets)
        slots = zip(assignment.points.tolist(), assignment.objects.tolist(), assignment.weights.tolist(), strict=True)
        picks = [slot for slot in slots if slot[2] > 0]
    return Lesson(dict(zip(loss.names, loss([outputs], targets).tolist(), strict=True)), picks)
