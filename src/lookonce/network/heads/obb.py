"""The head for oriented boxes."""

import math
from dataclasses import dataclass
from typing import Any

from lookonce.geometry.array_ops import ArrayOps
from lookonce.network.heads.detect import Detect
from lookonce.network.heads.head import HeadConfig, register_head


@register_head
@dataclass(frozen=True, kw_only=True)
class OBB(Detect):
    """The one extra is the box's angle, in radians clockwise on screen. Its sides are measured in its own frame."""

    task = "obb"

    @classmethod
    def extra_outputs(cls, config: HeadConfig) -> int:
        return 1

    def check(self) -> None:
        super().check()
        if self.extras != 1:
            raise ValueError("an oriented box has one angle")

    def decode_extras(self, ops: ArrayOps, extras: Any, points: Any, strides: Any) -> Any:
        return (ops.sigmoid(extras) - 0.25) * math.pi

    def centre_offsets(self, ops: ArrayOps, offsets: Any, extras: Any) -> Any:
        x, y = offsets[:, :1], offsets[:, 1:]
        cosine, sine = ops.cos(extras), ops.sin(extras)
        return ops.concat([x * cosine - y * sine, x * sine + y * cosine], 1)
