"""The registry of blocks, and the blocks that all families share.

A block is a function `(builder, name, source, ...)` that adds nodes, and returns the last one that it added. Its
signature declares how a model file uses it:

- The parameters after `source` are the line's arguments, in order. `channels` is scaled by the model's width.
- If the third parameter is called `sources`, the block takes a list of inputs.
- A keyword-only `repeats` receives the line's repeats. Any other block is stacked that many times.
- A keyword-only `scale` receives the model's scale letter, or None.

The short names (`cv1`, `m`) are those of the tensors in ultralytics checkpoints.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from lookonce.network.activations import IDENTITY, Activation, parse_activation
from lookonce.network.builder import LayerBuilder
from lookonce.network.nodes import Node, require_counts

BlockFunction = TypeVar("BlockFunction", bound=Callable[..., Node])


@dataclass(frozen=True)
class Block:
    function: Callable[..., Node]
    depthwise_head: bool  # whether a model with this block has depthwise convolutions in its class branch

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.function).parameters)

    @property
    def arguments(self) -> list[str]:
        """The names of a model file's arguments, in order."""
        after_source = list(self.parameters.values())[3:]
        return [parameter.name for parameter in after_source if parameter.kind != parameter.KEYWORD_ONLY]


BLOCKS: dict[str, Block] = {}


def block(name: str, *, depthwise_head: bool = False) -> Callable[[BlockFunction], BlockFunction]:
    """Register the decorated function as the block that model files call `name`."""

    def register(function: BlockFunction) -> BlockFunction:
        BLOCKS[name] = Block(function, depthwise_head)
        return function

    return register


@block("Conv")
def conv(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    kernel: int = 1,
    stride: int = 1,
    padding: int | None = None,
    groups: int = 1,
    dilation: int = 1,
    activation: bool | str | None = True,
) -> Node:
    """Convolution, BatchNorm and activation."""
    return builder.conv(name, source, channels, kernel, stride, padding, groups, dilation, _activation(activation))


@block("DWConv")
def depthwise_conv(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    kernel: int = 1,
    stride: int = 1,
    dilation: int = 1,
    activation: bool | str | None = True,
) -> Node:
    """A `Conv` with as many groups as its widths allow."""
    groups = math.gcd(source.channels, channels)
    return conv(builder, name, source, channels, kernel, stride, None, groups, dilation, activation)


@block("Bottleneck")
def bottleneck(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    shortcut: bool = True,
    groups: int = 1,
    kernels: Sequence[int] = (3, 3),
    expansion: float = 0.5,
) -> Node:
    """Two convolutions, plus the input if `shortcut` is on and the widths match."""
    first_kernel, second_kernel = kernels
    hidden = builder.conv(f"{name}.cv1", source, hidden_width(channels, expansion), first_kernel)
    output = builder.conv(f"{name}.cv2", hidden, channels, second_kernel, groups=groups)
    return builder.add(source, output) if shortcut and source.channels == channels else output


@block("C2f")
def c2f(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    shortcut: bool = False,
    groups: int = 1,
    expansion: float = 0.5,
    *,
    repeats: int,
) -> Node:
    """Half the channels run through a chain of bottlenecks, and the output of every one is kept."""

    def member(name: str, source: Node) -> Node:
        return bottleneck(builder, name, source, source.channels, shortcut, groups, expansion=1.0)

    return c2f_of(member, builder, name, source, channels, expansion, repeats)


def c2f_of(
    member: Callable[[str, Node], Node],
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    expansion: float,
    repeats: int,
) -> Node:
    """Build a C2f whose chain is made by `member(name, source)`."""
    parts = split_in_halves(builder, f"{name}.cv1", source, hidden_width(channels, expansion))
    for index in range(repeats):
        parts.append(member(f"{name}.m.{index}", parts[-1]))
    return builder.conv(f"{name}.cv2", builder.concat(parts), channels)


@block("C2")
def c2(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    shortcut: bool = True,
    groups: int = 1,
    expansion: float = 0.5,
    *,
    repeats: int,
) -> Node:
    """Half the channels run through a chain of bottlenecks, and only the chain's end is kept."""
    hidden = hidden_width(channels, expansion)
    deep, shallow = split_in_halves(builder, f"{name}.cv1", source, hidden)
    for index in range(repeats):
        deep = bottleneck(builder, f"{name}.m.{index}", deep, hidden, shortcut, groups, expansion=1.0)
    return builder.conv(f"{name}.cv2", builder.concat([deep, shallow]), channels)


@block("C3")
def c3(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    shortcut: bool = True,
    groups: int = 1,
    expansion: float = 0.5,
    *,
    repeats: int,
    kernels: Sequence[int] = (1, 3),
) -> Node:
    """As C2, but each half comes from a convolution of its own."""
    hidden = hidden_width(channels, expansion)
    deep = builder.conv(f"{name}.cv1", source, hidden)
    shallow = builder.conv(f"{name}.cv2", source, hidden)
    for index in range(repeats):
        deep = bottleneck(builder, f"{name}.m.{index}", deep, hidden, shortcut, groups, kernels, expansion=1.0)
    return builder.conv(f"{name}.cv3", builder.concat([deep, shallow]), channels)


@block("SPPF")
def sppf(
    builder: LayerBuilder,
    name: str,
    source: Node,
    channels: int,
    kernel: int = 5,
    pools: int = 3,
    shortcut: bool | None = None,
) -> Node:
    """Max pools in series, which see as far as SPP's larger ones for less work.

    Model files that state `shortcut`, either way, mean the later form, whose first convolution has no activation.
    """
    require_counts(pools=pools)
    activation = None if shortcut is None else IDENTITY
    parts = [builder.conv(f"{name}.cv1", source, source.channels // 2, activation=activation)]
    for _ in range(pools):
        parts.append(builder.max_pool(parts[-1], kernel))
    output = builder.conv(f"{name}.cv2", builder.concat(parts), channels)
    return builder.add(source, output) if shortcut and source.channels == channels else output


@block("SPP")
def spp(builder: LayerBuilder, name: str, source: Node, channels: int, kernels: Sequence[int] = (5, 9, 13)) -> Node:
    """Max pools of several sizes, side by side."""
    narrow = builder.conv(f"{name}.cv1", source, source.channels // 2)
    pooled = [builder.max_pool(narrow, kernel) for kernel in kernels]
    return builder.conv(f"{name}.cv2", builder.concat([narrow, *pooled]), channels)


@block("nn.Upsample")
def upsample(
    builder: LayerBuilder, name: str, source: Node, size: int | None = None, factor: int = 2, mode: str = "nearest"
) -> Node:
    if size is not None or mode != "nearest":
        raise ValueError("its size must be None, and its mode nearest")
    return builder.upsample(source, factor)


@block("Concat")
def concat(builder: LayerBuilder, name: str, sources: Sequence[Node], axis: int = 1) -> Node:
    if axis != 1:
        raise ValueError("its axis must be 1")
    return builder.concat(sources)


def split_in_halves(builder: LayerBuilder, name: str, source: Node, half: int) -> list[Node]:
    """Add a 1×1 convolution to twice `half` channels, and return its two halves."""
    return builder.split(builder.conv(name, source, 2 * half), [half, half])


def hidden_width(channels: int, expansion: float) -> int:
    return int(channels * float(expansion))


def _activation(written: bool | str | None) -> Activation | None:
    """True stands for the model's default, and False or None for no activation."""
    if written is True:
        return None
    return parse_activation(written) if written else IDENTITY
