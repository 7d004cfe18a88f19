"""Cross-entropy of the image's class."""

from torch import Tensor
from torch.nn import functional

from lookonce.nn.heads import Logits
from lookonce.training.losses.base import Loss
from lookonce.training.targets import Targets


class ClassificationLoss(Loss):
    names = ("loss",)
    times_batch = False

    def __call__(self, logits: Logits, targets: Targets) -> Tensor:
        return functional.cross_entropy(logits.classes[:, 0].float(), targets.classes)[None]
