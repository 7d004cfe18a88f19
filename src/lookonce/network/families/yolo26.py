"""YOLO26: YOLO11's blocks, and heads of its own for masks, keypoints and oriented boxes.

Its model files also set `reg_max: 1` and `end2end: True`, which every head understands. Its checkpoints hold layers
that serve only auxiliary losses. Those are kept with the weights, and are never run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lookonce.geometry.array_ops import ArrayOps
from lookonce.geometry.types import Array
from lookonce.network.builder import LayerBuilder
from lookonce.network.families.family import Family, TaskHead, register_family
from lookonce.network.heads.detect import branch, hidden_layers
from lookonce.network.heads.head import HeadConfig, register_head
from lookonce.network.heads.obb import OBB
from lookonce.network.heads.pose import Pose
from lookonce.network.heads.segment import Segment
from lookonce.network.nodes import Node, TensorShapes

# The auxiliary normalising flow of `Pose26`: coupling layers, each with two small networks of these linear layers.
_FLOW_COUPLINGS = 6
_FLOW_LINEAR_LAYERS = {0: (64, 2), 2: (64, 64), 4: (2, 64)}

register_family(
    Family(
        "YOLO26",
        "yolo26",
        r"yolo26[nsmlx](-seg|-pose|-obb|-cls)?",
        {"-seg": TaskHead("Segment26", 80), "-pose": TaskHead("Pose26", 80), "-obb": TaskHead("OBB26", 80)},
        end2end=True,
    )
)


@register_head
@dataclass(frozen=True, kw_only=True)
class Segment26(Segment):
    """The prototypes read all levels, and not only the finest."""

    @classmethod
    def build_prototypes(
        cls, builder: LayerBuilder, sources: Sequence[Node], classes: int, config: HeadConfig
    ) -> tuple[Node, ...]:
        name, width = f"{builder.name}.proto", config.prototype_channels
        summed, *coarser = sources
        for index, source in enumerate(coarser):
            refined = builder.conv(f"{name}.feat_refine.{index}", source, summed.channels)
            summed = builder.add(summed, builder.upsample(refined, source.output_stride // summed.output_stride))
        branch(builder, f"{name}.semseg", summed, width, classes)  # auxiliary
        fused = builder.conv(f"{name}.feat_fuse", summed, width, 3)
        return super().build_prototypes(builder, [fused], classes, config)


@register_head
@dataclass(frozen=True, kw_only=True)
class Pose26(Pose):
    """The keypoint branch is wider, and gives plain offsets from the anchor point."""

    @classmethod
    def build_extras(
        cls, builder: LayerBuilder, prefix: str, index: int, source: Node, least_width: int, config: HeadConfig
    ) -> Node:
        outputs, sigmas = cls.extra_outputs(config), 2 * config.keypoint_shape[0]
        hidden = hidden_layers(builder, f"{prefix}cv4.{index}", source, max(least_width, outputs + sigmas))
        builder.conv2d(f"{prefix}cv4_sigma.{index}", hidden, sigmas)  # auxiliary
        return builder.conv2d(f"{prefix}cv4_kpts.{index}", hidden, outputs)

    def keypoint_offsets(self, raw: Any) -> Any:
        return raw

    @property
    def unused_tensor_shapes(self) -> TensorShapes:
        shapes = {name: tensor.shape for name, tensor in self._flow_buffers().items()}
        networks = [f"{self.name}.flow_model.{kind}.{index}" for kind in "st" for index in range(_FLOW_COUPLINGS)]
        for network in networks:
            for position, shape in _FLOW_LINEAR_LAYERS.items():
                shapes |= {f"{network}.{position}.weight": shape, f"{network}.{position}.bias": shape[:1]}
        return super().unused_tensor_shapes | shapes

    @property
    def buffers(self) -> list[str]:
        return list(self._flow_buffers())

    def initial_tensors(self) -> dict[str, Array]:
        return super().initial_tensors() | self._flow_buffers()

    def _flow_buffers(self) -> dict[str, Array]:
        alternating = np.tile([[0, 1], [1, 0]], (_FLOW_COUPLINGS // 2, 1))
        buffers: dict[str, Array] = {"loc": np.zeros(2), "cov": np.eye(2), "mask": alternating}
        return {f"{self.name}.flow_model.{name}": tensor for name, tensor in buffers.items()}


@register_head
@dataclass(frozen=True, kw_only=True)
class OBB26(OBB):
    """The angle is the raw output."""

    def decode_extras(self, ops: ArrayOps, extras: Any, points: Any, strides: Any) -> Any:
        return extras
