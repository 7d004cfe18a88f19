"""The detection loss: boxes (CIoU), classes, and the distribution of each side (DFL)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.geometry.candidates import grid_points
from lookonce.geometry.types import Shape
from lookonce.nn.heads import Logits
from lookonce.options.train import ClassLoss, TrainOptions
from lookonce.training.assignment import Assignment, assign
from lookonce.training.losses.base import Loss
from lookonce.training.overlaps import complete_iou
from lookonce.training.targets import Targets
from lookonce.weights.weights import Weights

# A synthetic negative counts as so many images. Photographs are harder to reject, and the weight leaves a margin.
_NEGATIVE_WEIGHT = 4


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


class Positives(NamedTuple):
    """A row for each slot of the assignment. One that came to nothing has weight 0."""

    objects: Tensor
    weights: Tensor
    cells: Tensor  # rows of `grid_points`
    sides: Tensor  # 4 × bins logits
    extras: Tensor


class DetectionLoss(Loss):
    names: tuple[str, ...] = ("box_loss", "cls_loss", "dfl_loss")

    def __init__(self, weights: Weights, options: TrainOptions) -> None:
        super().__init__(weights, options)
        self._grids: dict[Shape, Tensor] = {}

    def _grid(self, shape: Shape, device: torch.device) -> Tensor:
        if shape not in self._grids:
            self._grids[shape] = torch.from_numpy(grid_points(shape, self._weights.plan.strides)).to(device)
        return self._grids[shape]

    @torch.no_grad()
    def assigned(self, logits: Logits, targets: Targets) -> Assignment:
        assert logits.boxes is not None
        grid = self._grid(targets.shape, logits.boxes.device)
        predicted = self._predicted(expectation(logits.boxes.unflatten(2, (4, -1)).float()), logits, grid)
        return assign(predicted.flatten(0, 1), logits.classes.flatten(0, 1), targets, grid)

    def __call__(self, logits: Logits, targets: Targets) -> Tensor:
        assert logits.boxes is not None
        grid, options = self._grid(targets.shape, logits.boxes.device), self._options
        sides, class_logits = logits.boxes.unflatten(2, (4, -1)), logits.classes.flatten(0, 1).float()
        assigned = self.assigned(logits, targets)
        weights, extras = assigned.weights, logits.boxes[..., :0] if logits.extras is None else logits.extras
        chosen = (part.flatten(0, 1).index_select(0, assigned.points).float() for part in (sides, extras))
        positives = Positives(assigned.objects, weights, grid[assigned.points % len(grid)], *chosen)

        overlap, distances = self._fit(targets, positives)
        box = ((1 - overlap) * weights).sum()
        distribution = (distribution_loss(positives.sides, distances).mean(dim=1) * weights).sum()
        # Every logit is scored against 0, and the few with a target are then put right.
        places = assigned.points * class_logits.shape[1] + targets.classes[assigned.objects]
        positive = class_logits.flatten().index_select(0, places)
        correction = class_loss(options.cls_loss, positive, weights) - class_loss(options.cls_loss, positive, None)
        classes = class_loss(options.cls_loss, class_logits, None).sum() + (correction * (weights > 0)).sum()
        if targets.negatives:
            on_negatives = class_loss(options.cls_loss, logits.classes[-targets.negatives :].float(), None).sum()
            classes = classes + (_NEGATIVE_WEIGHT - 1) * on_negatives
        sums = {
            "box_loss": options.box * box,
            "cls_loss": options.cls * classes,
            "dfl_loss": options.dfl * distribution,
        }
        terms = {name: total / weights.sum().clamp(min=1) for name, total in sums.items()}
        terms |= self._more_terms(logits, targets, positives)
        return torch.stack([terms[name] for name in self.names])

    def _predicted(self, distances: Tensor, logits: Logits, grid: Tensor) -> Tensor:
        """Every point's box, in pixels, from the distances to its sides in cells."""
        return _corners(distances * grid[:, 2:]) + grid[:, :2].repeat(1, 2)

    def _fit(self, targets: Targets, positives: Positives) -> tuple[Tensor, Tensor]:
        """Each positive's overlap with its object, and the true distances to the four sides, in cells."""
        truth = (targets.boxes[positives.objects] - positives.cells[:, :2].repeat(1, 2)) / positives.cells[:, 2:]
        return complete_iou(_corners(expectation(positives.sides)), truth), _corners(truth)

    def _more_terms(self, logits: Logits, targets: Targets, positives: Positives) -> dict[str, Tensor]:
        return {}


def expectation(logits: Tensor) -> Tensor:
    return logits.softmax(dim=-1) @ torch.arange(logits.shape[-1], dtype=logits.dtype, device=logits.device)


def _corners(distances: Tensor) -> Tensor:
    """From left, top, right and bottom to x1, y1, x2, y2 around the origin, and back."""
    return torch.cat([-distances[..., :2], distances[..., 2:]], dim=-1)
