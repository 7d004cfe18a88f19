"""What each block computes, as steps. `lookonce.nn.blocks` holds the same blocks as torch modules.

The short names (`cv1`, `m`) are those of the tensors in YOLOv8 checkpoints.
"""

import math
from collections.abc import Callable, Sequence

from lookonce.architecture.steps import Recorder, Step


def conv(net: Recorder, name: str, source: Step, **settings: int) -> Step:
    return net.unit(name, source, **settings)


def depthwise_conv(net: Recorder, name: str, source: Step, channels: int, **settings: int) -> Step:
    return net.unit(name, source, channels, groups=math.gcd(source.channels, channels), **settings)


def bottleneck(
    net: Recorder,
    name: str,
    source: Step,
    channels: int,
    shortcut: bool,
    groups: int,
    kernels: Sequence[int] = (3, 3),
    expansion: float = 1.0,
) -> Step:
    first, second = kernels
    hidden = net.unit(f"{name}.cv1", source, int(channels * expansion), first)
    output = net.unit(f"{name}.cv2", hidden, channels, second, groups=groups)
    return net.add(source, output) if shortcut and source.channels == channels else output


def c2f(
    net: Recorder, name: str, source: Step, channels: int, depth: int, shortcut: bool, groups: int, expansion: float
) -> Step:
    hidden = int(channels * expansion)
    parts = net.halves(net.unit(f"{name}.cv1", source, 2 * hidden))
    for index in range(depth):
        parts.append(bottleneck(net, f"{name}.m.{index}", parts[-1], hidden, shortcut, groups))
    return net.unit(f"{name}.cv2", net.concat(parts), channels)


def c2(
    net: Recorder, name: str, source: Step, channels: int, depth: int, shortcut: bool, groups: int, expansion: float
) -> Step:
    hidden = int(channels * expansion)
    deep, shallow = net.halves(net.unit(f"{name}.cv1", source, 2 * hidden))
    for index in range(depth):
        deep = bottleneck(net, f"{name}.m.{index}", deep, hidden, shortcut, groups)
    return net.unit(f"{name}.cv2", net.concat([deep, shallow]), channels)


def c3(
    net: Recorder, name: str, source: Step, channels: int, depth: int, shortcut: bool, groups: int, expansion: float
) -> Step:
    hidden = int(channels * expansion)
    deep, shallow = net.unit(f"{name}.cv1", source, hidden), net.unit(f"{name}.cv2", source, hidden)
    for index in range(depth):
        deep = bottleneck(net, f"{name}.m.{index}", deep, hidden, shortcut, groups, kernels=(1, 3))
    return net.unit(f"{name}.cv3", net.concat([deep, shallow]), channels)


def sppf(net: Recorder, name: str, source: Step, channels: int, kernel: int) -> Step:
    parts = [net.unit(f"{name}.cv1", source, source.channels // 2)]
    for _ in range(3):
        parts.append(net.pool(parts[-1], kernel))
    return net.unit(f"{name}.cv2", net.concat(parts), channels)


def spp(net: Recorder, name: str, source: Step, channels: int, kernels: Sequence[int]) -> Step:
    narrow = net.unit(f"{name}.cv1", source, source.channels // 2)
    return net.unit(f"{name}.cv2", net.concat([narrow, *(net.pool(narrow, kernel) for kernel in kernels)]), channels)


BLOCKS: dict[str, Callable[..., Step]] = {
    "Conv": conv,
    "DWConv": depthwise_conv,
    "Bottleneck": bottleneck,
    "C2f": c2f,
    "C2": c2,
    "C3": c3,
    "SPPF": sppf,
    "SPP": spp,
    "Upsample": lambda net, name, source, factor: net.upsample(source, factor),
    "Concat": lambda net, name, *sources: net.concat(sources),
}
