"""The detection loss: boxes (CIoU), classes, and the distribution of each side (DFL)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.geometry.candidates import grid_points
from lookonce.geometry.types import Shape
from lookonce.options.train import ClassLoss, TrainOptions
from lookonce.tasks import task_named
from lookonce.training.assignment import assign, complete_iou
from lookonce.training.targets import Targets
from lookonce.weights.weights import Weights


def class_loss(kind: ClassLoss, logits: Tensor, targets: Tensor | None) -> Tensor:
    """Of each logit. None stands for targets of 0, and spares making them."""
    target = logits.new_zeros(()) if targets is None else targets
    entropy = functional.binary_cross_entropy_with_logits(logits, target.expand_as(logits), reduction="none")
    if kind == "bce":
        return entropy
    probability = logits.sigmoid()
    if kind == "varifocal":
        return entropy * torch.where(target > 0, target, 0.75 * probability**2)
    wrong = target * (1 - probability) + (1 - target) * probability
    return entropy * wrong**1.5 * (0.25 * target + 0.75 * (1 - target))


def distribution_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy on the two bins around each distance. `logits` is ... × bins; `distances` is in cells."""
    distances = distances.clamp(0, logits.shape[-1] - 1.01)
    bins = torch.arange(logits.shape[-1], device=logits.device)
    return -(logits.log_softmax(dim=-1) * (1 - (bins - distances[..., None]).abs()).clamp(min=0)).sum(dim=-1)


class DetectionLoss:
    names = ("box_loss", "cls_loss", "dfl_loss")

    def __init__(self, strides: Sequence[int], options: TrainOptions) -> None:
        self._strides, self._options = strides, options
        self._grids: dict[Shape, Tensor] = {}

    def __call__(self, box_logits: Tensor, class_logits: Tensor, targets: Targets) -> Tensor:
        """The three terms after their gains, from logits of batch × points × channels."""
        if targets.shape not in self._grids:
            self._grids[targets.shape] = torch.from_numpy(grid_points(targets.shape, self._strides)).to(
                box_logits.device
            )
        grid, options = self._grids[targets.shape], self._options
        sides, class_logits = box_logits.unflatten(2, (4, -1)), class_logits.flatten(0, 1).float()
        with torch.no_grad():
            predicted = _corners(_expectation(sides.float()) * grid[:, 2:]) + grid[:, :2].repeat(1, 2)
            assigned = assign(predicted.flatten(0, 1), class_logits, targets)
            cells = grid[assigned.points % len(grid)]
            # From here on, boxes are in cells, around their point.
            truth = (targets.boxes[assigned.objects] - cells[:, :2].repeat(1, 2)) / cells[:, 2:]
        weights, chosen = assigned.weights, sides.flatten(0, 1).index_select(0, assigned.points).float()

        box = ((1 - complete_iou(_corners(_expectation(chosen)), truth)) * weights).sum()
        distribution = (distribution_loss(chosen, _corners(truth)).mean(dim=1) * weights).sum()
        # Every logit is scored against 0, and the few with a target are then put right.
        places = assigned.points * class_logits.shape[1] + targets.classes[assigned.objects]
        positive = class_logits.flatten().index_select(0, places)
        correction = class_loss(options.cls_loss, positive, weights) - class_loss(options.cls_loss, positive, None)
        classes = class_loss(options.cls_loss, class_logits, None).sum() + (correction * (weights > 0)).sum()
        terms = [options.box * box, options.cls * classes, options.dfl * distribution]
        return torch.stack(terms) / weights.sum().clamp(min=1)


def _expectation(logits: Tensor) -> Tensor:
    return logits.softmax(dim=-1) @ torch.arange(logits.shape[-1], dtype=logits.dtype, device=logits.device)


def _corners(distances: Tensor) -> Tensor:
    """From left, top, right and bottom to x1, y1, x2, y2 around the origin, and back."""
    return torch.cat([-distances[..., :2], distances[..., 2:]], dim=-1)


LOSSES = {"detection": DetectionLoss}


def loss_for(weights: Weights, options: TrainOptions) -> DetectionLoss:
    return LOSSES[task_named(weights.task).loss](weights.plan.strides, options)
