"""Detection, each positive's keypoints, and whether each of them is labelled."""

from torch import Tensor
from torch.nn import functional

from lookonce.nn.heads import Logits
from lookonce.options.train import TrainOptions
from lookonce.training.losses.detection import DetectionLoss, Positives
from lookonce.training.targets import Targets
from lookonce.weights.weights import Weights


class PoseLoss(DetectionLoss):
    names = ("box_loss", "pose_loss", "kobj_loss", "cls_loss", "dfl_loss")

    def __init__(self, weights: Weights, options: TrainOptions) -> None:
        super().__init__(weights, options)
        self._dimensions = weights.decoder.dimensions

    def _more_terms(self, logits: Logits, targets: Targets, positives: Positives) -> dict[str, Tensor]:
        nothing = 0 * positives.extras.sum()  # every rank needs a gradient
        if targets.keypoints is None or targets.sigmas is None:
            return {"pose_loss": nothing, "kobj_loss": nothing}
        raw, cells = positives.extras.unflatten(1, (-1, self._dimensions)), positives.cells[:, None]
        truth, boxes = targets.keypoints[positives.objects], targets.boxes[positives.objects]
        labelled, live = (truth[..., 2] > 0).float(), (positives.weights > 0).float()
        share = live / live.sum().clamp(min=1)

        distances = ((2 * raw[..., :2] - 0.5) * cells[..., 2:] + cells[..., :2] - truth[..., :2]).square().sum(dim=2)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(dim=1, keepdim=True) + 1e-7
        misses = 1 - (-distances / (2 * areas * (2 * targets.sigmas[positives.objects]) ** 2)).exp()
        location = ((misses * labelled).sum(dim=1) / labelled.sum(dim=1).clamp(min=1) * share).sum()
        presence = nothing
        if self._dimensions == 3:
            entropy = functional.binary_cross_entropy_with_logits(raw[..., 2], labelled, reduction="none")
            presence = (entropy.mean(dim=1) * share).sum()
        return {"pose_loss": self._options.pose * location, "kobj_loss": self._options.kobj * presence}
