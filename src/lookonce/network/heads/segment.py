"""The segmentation head: a mask is a weighted sum of prototypes that the whole image shares."""

from collections.abc import Sequence
from dataclasses import dataclass

from lookonce.network.builder import LayerBuilder
from lookonce.network.heads.detect import Detect
from lookonce.network.heads.head import HeadConfig, register_head
from lookonce.network.nodes import Node, require_counts


@register_head
@dataclass(frozen=True, kw_only=True)
class Segment(Detect):
    """The extras are mask coefficients. The prototypes have half the stride of the finest level."""

    task = "segment"
    arguments = ("masks", "prototype_channels")

    @classmethod
    def extra_outputs(cls, config: HeadConfig) -> int:
        require_counts(masks=config.masks)
        return config.masks

    @classmethod
    def build_prototypes(
        cls, builder: LayerBuilder, sources: Sequence[Node], classes: int, config: HeadConfig
    ) -> tuple[Node, ...]:
        name, width = f"{builder.name}.proto", config.prototype_channels
        hidden = builder.conv(f"{name}.cv1", sources[0], width, 3)
        hidden = builder.conv_transpose(f"{name}.upsample", hidden, width, factor=2)
        hidden = builder.conv(f"{name}.cv2", hidden, width, 3)
        return (builder.conv(f"{name}.cv3", hidden, config.masks),)

    def check(self) -> None:
        super().check()
        if sum(node.channels for node in self.prototypes) != self.extras:
            raise ValueError("the head must have one prototype for each mask coefficient")
