"""The pose head: each box has keypoints."""

from dataclasses import dataclass
from typing import Any

from lookonce.geometry.array_ops import ArrayOps
from lookonce.network.heads.detect import Detect
from lookonce.network.heads.head import HeadConfig, register_head


@register_head
@dataclass(frozen=True, kw_only=True)
class Pose(Detect):
    """The extras are keypoints, one after the other: x and y in pixels, and perhaps the probability of being seen."""

    task = "pose"
    arguments = ("keypoint_shape",)

    @classmethod
    def extra_outputs(cls, config: HeadConfig) -> int:
        count, dimensions = config.keypoint_shape
        if count < 1 or dimensions not in (2, 3):
            raise ValueError("a pose has one or more keypoints, and a keypoint has 2 or 3 values")
        return count * dimensions

    @property
    def keypoint_shape(self) -> tuple[int, int]:
        dimensions = self.config.keypoint_shape[1]
        return self.extras // dimensions, dimensions

    def check(self) -> None:
        super().check()
        count, dimensions = self.keypoint_shape
        if count * dimensions != self.extras:
            raise ValueError(f"{self.extras} outputs are not keypoints of {dimensions} values")

    def decode_extras(self, ops: ArrayOps, extras: Any, points: Any, strides: Any) -> Any:
        count, dimensions = self.keypoint_shape
        raw = ops.reshape_channels(extras, count, dimensions)
        offsets = self.keypoint_offsets(raw[:, :, :2]) * ops.reshape_channels(strides, 1, 1)
        keypoints = offsets + ops.reshape_channels(points, 1, 2)
        if dimensions == 3:
            keypoints = ops.concat([keypoints, ops.sigmoid(raw[:, :, 2:])], 2)
        return ops.reshape_channels(keypoints, count * dimensions)

    def keypoint_offsets(self, raw: Any) -> Any:
        """Turn the raw x and y into the keypoint's offset from the anchor point, in cells."""
        return raw * 2.0 - 0.5
