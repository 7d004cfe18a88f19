"""YOLO11: C3k2 in place of C2f, self-attention after the backbone, and a depthwise class branch."""

from lookonce.network.activations import IDENTITY
from lookonce.network.blocks import block, bottleneck, c2f_of, c3, hidden_width, split_in_halves
from lookonce.network.builder import LayerBuilder
from lookonce.network.families.family import Family, TaskHead, register_family
from lookonce.network.nodes import Node

_CHANNELS_PER_HEAD = 64
_ALWAYS_NESTED_AT = ("m", "l", "x")

register_family(
    Family(
        "YOLO11",
        "yolo11",
        r"yolo11[nsmlx](-seg|-pose|-obb|-cls)?",
        {"-seg": TaskHead("Segment", 80), "-pose": TaskHead("Pose", 80), "-obb": TaskHead("OBB", 80)},
    )
)


@block("C3k2", depthwise_head=True)
def c3k2(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    nested: bool = False,
    expansion: float = 0.5,
    attention: bool = False,
    groups: int = 1,
    shortcut: bool = True,
    *,
    repeats: int,
    scale: str | None,
) -> Node:
    """A C2f whose chain holds narrow bottlenecks; with `nested`, C3 blocks; with `attention`, bottlenecks and PSA."""

    def member(name: str, source: Node) -> Node:
        if attention:
            local = bottleneck(builder, f"{name}.0", source, source.channels, shortcut, groups)
            return psa(builder, f"{name}.1", local)
        if nested or scale in _ALWAYS_NESTED_AT:
            return c3(builder, name, source, source.channels, shortcut, groups, repeats=2, kernels=(3, 3))
        return bottleneck(builder, name, source, source.channels, shortcut, groups)

    return c2f_of(member, builder, name, source, channels, expansion, repeats)


@block("C2PSA")
def c2psa(
    builder: LayerBuilder, name: str, source: Node, channels: int, expansion: float = 0.5, *, repeats: int
) -> Node:
    """Half the channels run through a chain of PSA blocks."""
    plain, attended = split_in_halves(builder, f"{name}.cv1", source, hidden_width(channels, expansion))
    for index in range(repeats):
        attended = psa(builder, f"{name}.m.{index}", attended)
    return builder.conv(f"{name}.cv2", builder.concat([plain, attended]), channels)


def psa(builder: LayerBuilder, name: str, source: Node) -> Node:
    """Add position-sensitive attention and a feed-forward network, each with a shortcut."""
    attended = builder.add(source, _self_attention(builder, f"{name}.attn", source))
    hidden = builder.conv(f"{name}.ffn.0", attended, 2 * source.channels)
    return builder.add(attended, builder.conv(f"{name}.ffn.1", hidden, source.channels, activation=IDENTITY))


def _self_attention(builder: LayerBuilder, name: str, source: Node) -> Node:
    heads = max(source.channels // _CHANNELS_PER_HEAD, 1)
    value_width = source.channels // heads
    sizes = [value_width // 2, value_width // 2, value_width] * heads  # query, key and value, head by head
    parts = builder.split(builder.conv(f"{name}.qkv", source, sum(sizes), activation=IDENTITY), sizes)
    queries, keys, values = (builder.concat(parts[first::3]) for first in range(3))
    positions = builder.depthwise_conv(f"{name}.pe", values, 3, activation=IDENTITY)
    attended = builder.add(builder.attention(queries, keys, values, heads), positions)
    return builder.conv(f"{name}.proj", attended, source.channels, activation=IDENTITY)
