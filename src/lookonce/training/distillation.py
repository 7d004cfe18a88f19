"""Knowledge distillation: learning from a teacher's outputs and features, as well as from the labels."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.backends.torch.module import Network, inference_network
from lookonce.backends.torch.ops import TORCH, point_rows
from lookonce.checkpoints.weights import Weights
from lookonce.geometry.anchors import anchor_points
from lookonce.network.graph import Graph
from lookonce.network.heads.detect import Detect
from lookonce.network.heads.head import HeadOutputs
from lookonce.network.nodes import Node
from lookonce.network.passes.pruning import without_level
from lookonce.options.train import TrainOptions
from lookonce.training.data.batch import Batch
from lookonce.training.losses import loss_for
from lookonce.training.losses.iou import complete_iou
from lookonce.training.objective import Objective, TaskObjective

_CLASS_GAIN, _BOX_GAIN = 2.0, 7.5
_BOXES_AN_IMAGE = 128  # the teacher's most confident anchor points, whose boxes are learnt
_FEATURE_SCALE = 0.5  # so that the default `dis` weighs features about as much as labels
_BACKGROUND_WEIGHT, _RIDGE = 0.02, 0.01
_TEMPERATURE = 2.0  # of a classifier's logits


def objective_for(student: Weights, teacher: Weights | None, options: TrainOptions, device: torch.device) -> Objective:
    return DistillationObjective(student, teacher, options, device) if teacher else TaskObjective(student, options)


class DistillationObjective(Objective):
    """The task's loss, and a term for how far the student's scores, boxes and features are from the teacher's.

    The teacher has the student's task and classes, and all of its levels. It may be of any size and family. Masks,
    keypoints and angles are learnt from the labels alone.
    """

    def __init__(self, student: Weights, teacher: Weights, options: TrainOptions, device: torch.device) -> None:
        self._loss = loss_for(student, options)
        self.names = (*self._loss.names, "distill_loss")
        self.times_batch = self._loss.times_batch
        self._feature_gain = _FEATURE_SCALE * options.dis
        graph = teacher.for_inference().graph
        for stride in set(graph.head.strides) - set(student.graph.head.strides):
            graph = without_level(graph, stride)
        self.feature_nodes, self._teacher_features = _head_inputs(student.graph), _head_inputs(graph)
        self._teacher = inference_network(graph, teacher.tensors, self._teacher_features).placed_on(device)

    def __call__(self, network: Network, batch: Batch, progress: float) -> Tensor:
        images = network.images_of(batch.pixels)
        head, teacher_head = network.graph.head, self._teacher.graph.head
        values = network.node_values(images)
        outputs = [branches.gather(TORCH, values) for branches in head.branch_sets]
        with torch.no_grad():
            teacher_values = self._teacher.node_values(images)
            taught = teacher_head.gather(TORCH, teacher_values)
        with torch.autocast(images.device.type, enabled=False):  # the losses need fp32
            if isinstance(head, Detect) and isinstance(teacher_head, Detect):
                anchors = torch.from_numpy(anchor_points(batch.targets.shape, head.strides)).to(images.device)
                distance = _detector_distance(head, outputs[0], teacher_head, taught, anchors)
                distance = distance + self._feature_gain * self._features_apart(values, teacher_values)
            else:
                distance = _classifier_distance(outputs[0], taught)
            return torch.cat([self._loss(outputs, batch.targets, progress), distance[None]])

    def _features_apart(self, values: Mapping[str, Tensor], teacher_values: Mapping[str, Tensor]) -> Tensor:
        """Average `_unexplained_share` over the levels, with most weight where the teacher sees objects."""
        shares = []
        for own, wanted, level in zip(
            self.feature_nodes, self._teacher_features, self._teacher.graph.head.levels, strict=True
        ):
            maps = values[own.name], teacher_values[wanted.name], teacher_values[level.classes.name]
            features, targets, logits = (point_rows(each.flatten(2)).float() for each in maps)
            shares.append(_unexplained_share(features, targets, logits.amax(dim=1).sigmoid() + _BACKGROUND_WEIGHT))
        return torch.stack(shares).mean()


def _head_inputs(graph: Graph) -> list[Node]:
    """List the features that the head reads, for each of its levels."""
    by_stride = {node.output_stride: node for node in graph.inputs_of_layer(-1)}
    return [by_stride[stride] for stride in graph.head.strides]


def _unexplained_share(features: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Compute the share of the targets' variance that no linear map of the features gives. Each has a row a point.

    The best map is solved for in every batch. So widths may differ, and there is no adapter to train or to save.
    """
    weights = (weights / weights.sum())[:, None]
    features, targets = ((part - (weights * part).sum(dim=0)) * weights.sqrt() for part in (features, targets))
    with torch.no_grad():
        covariance = features.T @ features
        covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean() + 1e-12)
        mapping = torch.linalg.solve_ex(covariance, features.T @ targets)[0]  # which does not wait for a GPU
    return (features @ mapping - targets).square().sum() / targets.square().sum().clamp(min=1e-12)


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
