"""The detection loss, with terms for each positive's keypoints and for whether each is labelled."""

from torch import Tensor
from torch.nn import functional

from lookonce.network.heads.head import HeadOutputs
from lookonce.training.losses.detection import DetectionLoss, Positives
from lookonce.training.losses.targets import Targets


class PoseLoss(DetectionLoss):
    names = ("box_loss", "pose_loss", "kobj_loss", "cls_loss", "dfl_loss")

    def _more_terms(self, outputs: HeadOutputs, targets: Targets, positives: Positives) -> dict[str, Tensor]:
        assert positives.extras is not None and positives.raw_extras is not None and self._head.keypoint_shape
        nothing = 0 * positives.extras.sum()  # every rank needs a gradient
        if targets.keypoints is None or targets.sigmas is None:
            return {"pose_loss": nothing, "kobj_loss": nothing}
        raw = positives.raw_extras.unflatten(1, self._head.keypoint_shape)
        keypoints = positives.extras.unflatten(1, self._head.keypoint_shape)
        truth, boxes = targets.keypoints[positives.objects], targets.boxes[positives.objects]
        labelled = (truth[..., 2] > 0).float()
        live = (positives.weights > 0).float()
        share = live / live.sum().clamp(min=1)

        distances = (keypoints[..., :2] - truth[..., :2]).square().sum(dim=2)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(dim=1, keepdim=True) + 1e-7
        misses = 1 - (-distances / (2 * areas * (2 * targets.sigmas[positives.objects]) ** 2)).exp()
        location = ((misses * labelled).sum(dim=1) / labelled.sum(dim=1).clamp(min=1) * share).sum()
        presence = nothing
        if raw.shape[2] == 3:
            entropy = functional.binary_cross_entropy_with_logits(raw[..., 2], labelled, reduction="none")
            presence = (entropy.mean(dim=1) * share).sum()
        return {"pose_loss": self._options.pose * location, "kobj_loss": self._options.kobj * presence}
