"""Detection with rotated boxes: ProbIoU in place of CIoU, sides in the box's own frame, and a term for the angle."""

import torch
from torch import Tensor

from lookonce.backends.torch.ops import TORCH, point_rows
from lookonce.network.heads.head import HeadOutputs
from lookonce.training.losses.detection import DetectionLoss, Positives
from lookonce.training.losses.iou import probable_iou, rotate_vectors
from lookonce.training.losses.targets import Targets

_BLUR = 0.01  # strides², so that a thin box still has a gradient


class OrientedLoss(DetectionLoss):
    names = ("box_loss", "cls_loss", "dfl_loss", "angle_loss")

    def _all_boxes(self, outputs: HeadOutputs, anchors: Tensor) -> Tensor:
        raw_boxes, raw_angles = point_rows(outputs.boxes).float(), point_rows(outputs.extras).float()
        return torch.cat(self._head.decode_rows(TORCH, raw_boxes, raw_angles, anchors), dim=1)

    def _fit(self, targets: Targets, positives: Positives) -> tuple[Tensor, Tensor]:
        assert positives.extras is not None
        truth, points, strides = _truth(targets, positives), positives.anchors[:, :2], positives.anchors[:, 2:]
        predicted_in_strides = torch.cat([positives.boxes / strides, positives.extras], dim=1)
        truth_in_strides = torch.cat([truth[:, :4] / strides, truth[:, 4:]], dim=1)
        centres = rotate_vectors(truth[:, :2] - points, -truth[:, 4])
        half_sides = truth[:, 2:4] / 2
        true_distances = torch.cat([half_sides - centres, half_sides + centres], dim=1)
        return probable_iou(predicted_in_strides, truth_in_strides, _BLUR), true_distances

    def _more_terms(self, outputs: HeadOutputs, targets: Targets, positives: Positives) -> dict[str, Tensor]:
        """Add a term for the angle, since ProbIoU cannot see the angle of a square."""
        assert positives.extras is not None
        truth, weights = _truth(targets, positives), positives.weights
        aspect_ratios = (truth[:, 2] + 1e-7) / (truth[:, 3] + 1e-7)
        squareness = (-(aspect_ratios.log() ** 2) / 9).exp()
        errors = (2 * (positives.extras[:, 0] - truth[:, 4])).sin() ** 2
        return {"angle_loss": self._options.angle * (weights * squareness * errors).sum() / weights.sum().clamp(min=1)}


def _truth(targets: Targets, positives: Positives) -> Tensor:
    """Return each positive's rotated box, in pixels."""
    return positives.anchors.new_zeros((0, 5)) if targets.rotated is None else targets.rotated[positives.objects]
