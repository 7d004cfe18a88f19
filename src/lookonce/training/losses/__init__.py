"""A loss for each task. Each takes the network's logits and a batch's targets, and returns its terms."""

from collections.abc import Callable

from lookonce.checkpoints.weights import Weights
from lookonce.options.train import TrainOptions
from lookonce.tasks import task_named
from lookonce.training.losses.base import Loss
from lookonce.training.losses.classification import ClassificationLoss
from lookonce.training.losses.detection import DetectionLoss
from lookonce.training.losses.oriented import OrientedLoss
from lookonce.training.losses.pose import PoseLoss
from lookonce.training.losses.segmentation import SegmentationLoss

LOSSES: dict[str, Callable[[Weights, TrainOptions], Loss]] = {
    "detection": DetectionLoss,
    "segmentation": SegmentationLoss,
    "pose": PoseLoss,
    "oriented": OrientedLoss,
    "classification": ClassificationLoss,
}


def loss_for(weights: Weights, options: TrainOptions) -> Loss:
    return LOSSES[task_named(weights.task).loss](weights, options)
