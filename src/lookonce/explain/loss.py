"""The assignment and the loss that training would compute for the photo. Only this part of the page needs torch."""

from typing import NamedTuple

import torch

from lookonce.checkpoints.weights import Weights
from lookonce.explain.drawing import with_points
from lookonce.explain.trace import Trace
from lookonce.geometry.anchors import anchor_points
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.network.heads.head import HeadOutputs
from lookonce.options.train import TrainOptions
from lookonce.training.losses import loss_for
from lookonce.training.losses.detection import DetectionLoss
from lookonce.training.losses.targets import make_targets


class LabelAssignment(NamedTuple):
    """The anchor points that one label is assigned."""

    name: str
    points: int
    strides: list[int]
    best_target: float


class TrainingStep(NamedTuple):
    losses: dict[str, float]
    assignments: list[LabelAssignment]  # a classifier has none, and no image
    image: str | None


def follow_training_step(weights: Weights, traced: Trace, image: Array, labels: Instances) -> TrainingStep:
    """Compute the assignment and the loss, with the default gains. `labels` are in the input's pixels."""
    head, shape = weights.graph.head, image.shape[:2]
    outputs = HeadOutputs._make(None if part is None else torch.tensor(part) for part in traced.outputs)
    targets = make_targets([labels], shape, head)
    loss = loss_for(weights, TrainOptions())
    losses = dict(zip(loss.names, loss([outputs], targets).tolist(), strict=True))
    if not isinstance(loss, DetectionLoss):
        return TrainingStep(losses, [], None)

    assignment = loss.assign(outputs, targets)
    is_positive = assignment.weights > 0
    anchors = anchor_points(shape, head.strides)[assignment.points[is_positive].numpy()]
    owners = assignment.objects[is_positive].numpy()
    class_targets = assignment.weights[is_positive].numpy()
    assignments = []
    for index, number in enumerate(labels.classes.tolist()):
        is_own = owners == index
        strides = sorted({int(stride) for stride in anchors[is_own, 2]})
        best_target = float(class_targets[is_own].max(initial=0))
        assignments.append(LabelAssignment(weights.names[number], int(is_own.sum()), strides, best_target))
    points = zip(anchors, owners.tolist(), class_targets.tolist(), strict=True)
    return TrainingStep(losses, assignments, with_points(image, labels, points))
