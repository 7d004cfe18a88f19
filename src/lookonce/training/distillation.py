"""Knowledge distillation: learning from a teacher's outputs as well as from the labels."""

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.backends.torch.module import Network, inference_network
from lookonce.backends.torch.ops import TORCH, point_rows
from lookonce.checkpoints.weights import Weights
from lookonce.geometry.anchors import anchor_points
from lookonce.network.heads.detect import Detect
from lookonce.network.heads.head import HeadOutputs
from lookonce.network.passes.pruning import without_level
from lookonce.options.train import TrainOptions
from lookonce.training.data.batch import Batch
from lookonce.training.losses import loss_for
from lookonce.training.losses.iou import complete_iou
from lookonce.training.objective import Objective

_CLASS_GAIN, _BOX_GAIN = 2.0, 7.5
_BOXES_AN_IMAGE = 128  # the teacher's most confident anchor points, whose boxes are learnt
_TEMPERATURE = 2.0  # of a classifier's logits


class DistillationObjective(Objective):
    """The task's loss, and a term for how far the student's scores and boxes are from the teacher's.

    The teacher has the student's task and classes, and all of its levels. It may be of any size and family. Masks,
    keypoints and angles are learnt from the labels alone.
    """

    def __init__(self, student: Weights, teacher: Weights, options: TrainOptions, device: torch.device) -> None:
        self._loss = loss_for(student, options)
        self.names = (*self._loss.names, "distill_loss")
        self.times_batch = self._loss.times_batch
        graph = teacher.for_inference().graph
        for stride in set(graph.head.strides) - set(student.graph.head.strides):
            graph = without_level(graph, stride)
        self._teacher = inference_network(graph, teacher.tensors).to(device)

    def __call__(self, network: Network, batch: Batch, progress: float) -> Tensor:
        outputs = network(batch.pixels)
        with torch.no_grad():
            [taught] = self._teacher(batch.pixels)
        with torch.autocast(batch.pixels.device.type, enabled=False):  # the losses need fp32
            head, teacher_head = network.graph.head, self._teacher.graph.head
            if isinstance(head, Detect) and isinstance(teacher_head, Detect):
                anchors = torch.from_numpy(anchor_points(batch.targets.shape, head.strides)).to(batch.pixels.device)
                distance = _detector_distance(head, outputs[0], teacher_head, taught, anchors)
            else:
                distance = _classifier_distance(outputs[0], taught)
            return torch.cat([self._loss(outputs, batch.targets, progress), distance[None]])


def _classifier_distance(outputs: HeadOutputs, taught: HeadOutputs) -> Tensor:
    """Compute the KL divergence of the softened class probabilities (Hinton and others, 2015)."""
    own, wanted = ((side.classes[..., 0].float() / _TEMPERATURE).log_softmax(dim=1) for side in (outputs, taught))
    return _TEMPERATURE**2 * functional.kl_div(own, wanted, reduction="batchmean", log_target=True)


def _detector_distance(
    head: Detect, outputs: HeadOutputs, teacher_head: Detect, taught: HeadOutputs, anchors: Tensor
) -> Tensor:
    """Compare the scores at every anchor point, and the boxes where the teacher is confident."""
    teacher_logits = point_rows(taught.classes).float()
    wanted = teacher_logits.sigmoid()
    cross_entropy = functional.binary_cross_entropy_with_logits(
        point_rows(outputs.classes).float(), wanted, reduction="sum"
    )
    entropy = functional.binary_cross_entropy_with_logits(teacher_logits, wanted, reduction="sum")

    confidences = wanted.amax(dim=1)
    weights, points = confidences.topk(min(_BOXES_AN_IMAGE * len(taught.classes), len(confidences)))

    def corners(decoder: Detect, side: HeadOutputs) -> Tensor:
        """Decode the boxes at those points. A rotated one stays in its own frame."""
        raw = point_rows(side.boxes).index_select(0, points).float()
        return decoder.corners_in_own_frame(TORCH, raw, anchors[points % len(anchors)])

    misfit = (weights * (1 - complete_iou(corners(head, outputs), corners(teacher_head, taught)))).sum()
    return (_CLASS_GAIN * (cross_entropy - entropy) + _BOX_GAIN * misfit) / confidences.sum().clamp(min=1)
