"""Detection with rotated boxes: ProbIoU in place of CIoU, sides in the box's own frame, and a term for the angle."""

import math

import torch
from torch import Tensor

from lookonce.nn.heads import Logits
from lookonce.training.losses.detection import DetectionLoss, Positives, expectation
from lookonce.training.overlaps import probable_iou, turned
from lookonce.training.targets import Targets

_BLUR = 0.01  # cells², so that a thin box still has a gradient


class OrientedLoss(DetectionLoss):
    names = ("box_loss", "cls_loss", "dfl_loss", "angle_loss")

    def _predicted(self, distances: Tensor, logits: Logits, grid: Tensor) -> Tensor:
        assert logits.extras is not None
        boxes = _rotated(distances * grid[:, 2:], logits.extras.float())
        return torch.cat([boxes[..., :2] + grid[:, :2], boxes[..., 2:]], dim=-1)

    def _fit(self, targets: Targets, positives: Positives) -> tuple[Tensor, Tensor]:
        truth = _truth(targets, positives)
        overlap = probable_iou(_rotated(expectation(positives.sides), positives.extras), truth, _BLUR)
        centre = turned(truth[:, :2], -truth[:, 4])
        return overlap, torch.cat([truth[:, 2:4] / 2 - centre, truth[:, 2:4] / 2 + centre], dim=1)

    def _more_terms(self, logits: Logits, targets: Targets, positives: Positives) -> dict[str, Tensor]:
        """ProbIoU cannot see the angle of a square."""
        truth, weights = _truth(targets, positives), positives.weights
        squareness = (-(((truth[:, 2] + 1e-7) / (truth[:, 3] + 1e-7)).log() ** 2) / 9).exp()
        error = (2 * (_angle(positives.extras[:, 0]) - truth[:, 4])).sin() ** 2
        return {"angle_loss": self._options.angle * (weights * squareness * error).sum() / weights.sum().clamp(min=1)}


def _angle(logits: Tensor) -> Tensor:
    return (logits.sigmoid() - 0.25) * math.pi


def _rotated(distances: Tensor, angle_logits: Tensor) -> Tensor:
    """From left, top, right and bottom to a rotated box around the origin."""
    near, far, angles = distances[..., :2], distances[..., 2:], _angle(angle_logits)
    return torch.cat([turned((far - near) / 2, angles[..., 0]), near + far, angles], dim=-1)


def _truth(targets: Targets, positives: Positives) -> Tensor:
    """In cells, around each positive's point."""
    cells = positives.cells
    boxes = cells.new_zeros((0, 5)) if targets.rotated is None else targets.rotated[positives.objects]
    return torch.cat([(boxes[:, :2] - cells[:, :2]) / cells[:, 2:], boxes[:, 2:4] / cells[:, 2:], boxes[:, 4:]], dim=1)
