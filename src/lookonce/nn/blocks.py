"""The blocks of `lookonce.architecture.blocks` as torch modules, under the tensor names of YOLOv8 checkpoints."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Module):
    """Convolution, BatchNorm and activation. The network sets the last two to what its architecture says."""

    def __init__(
        self,
        inputs: int,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__()
        padding = (dilation * (kernel - 1) + 1) // 2 if padding is None else padding
        self.conv = nn.Conv2d(inputs, channels, kernel, stride, padding, dilation, groups, bias=False)
        self.bn = nn.BatchNorm2d(channels)
        self.activation: nn.Module = nn.SiLU()

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.bn(self.conv(features)))


class DWConv(Conv):
    def __init__(self, inputs: int, channels: int, **settings: int) -> None:
        super().__init__(inputs, channels, groups=math.gcd(inputs, channels), **settings)


class Bottleneck(nn.Module):
    def __init__(
        self,
        inputs: int,
        channels: int,
        shortcut: bool,
        groups: int,
        kernels: Sequence[int] = (3, 3),
        expansion: float = 1.0,
    ) -> None:
        super().__init__()
        hidden = int(channels * expansion)
        self.cv1 = Conv(inputs, hidden, kernels[0])
        self.cv2 = Conv(hidden, channels, kernels[1], groups=groups)
        self.shortcut = shortcut and inputs == channels

    def forward(self, features: Tensor) -> Tensor:
        output = self.cv2(self.cv1(features))
        return features + output if self.shortcut else output


class C2f(nn.Module):
    def __init__(self, inputs: int, channels: int, depth: int, shortcut: bool, groups: int, expansion: float) -> None:
        super().__init__()
        hidden = int(channels * expansion)
        self.cv1 = Conv(inputs, 2 * hidden)
        self.cv2 = Conv((2 + depth) * hidden, channels)
        self.m = nn.ModuleList(Bottleneck(hidden, hidden, shortcut, groups) for _ in range(depth))

    def forward(self, features: Tensor) -> Tensor:
        parts = list(self.cv1(features).chunk(2, dim=1))
        for bottleneck in self.m:
            parts.append(bottleneck(parts[-1]))
        return self.cv2(torch.cat(parts, dim=1))


class C2(nn.Module):
    def __init__(self, inputs: int, channels: int, depth: int, shortcut: bool, groups: int, expansion: float) -> None:
        super().__init__()
        hidden = int(channels * expansion)
        self.cv1 = Conv(inputs, 2 * hidden)
        self.cv2 = Conv(2 * hidden, channels)
        self.m = nn.Sequential(*(Bottleneck(hidden, hidden, shortcut, groups) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        deep, shallow = self.cv1(features).chunk(2, dim=1)
        return self.cv2(torch.cat([self.m(deep), shallow], dim=1))


class C3(nn.Module):
    def __init__(self, inputs: int, channels: int, depth: int, shortcut: bool, groups: int, expansion: float) -> None:
        super().__init__()
        hidden = int(channels * expansion)
        self.cv1 = Conv(inputs, hidden)
        self.cv2 = Conv(inputs, hidden)
        self.cv3 = Conv(2 * hidden, channels)
        self.m = nn.Sequential(*(Bottleneck(hidden, hidden, shortcut, groups, (1, 3)) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        return self.cv3(torch.cat([self.m(self.cv1(features)), self.cv2(features)], dim=1))


class SPP(nn.Module):
    def __init__(self, inputs: int, channels: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.cv1 = Conv(inputs, inputs // 2)
        self.cv2 = Conv(inputs // 2 * (1 + len(kernels)), channels)
        self.kernels = kernels

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.cv1(features)
        return self.cv2(torch.cat([narrow, *(_pool(narrow, kernel) for kernel in self.kernels)], dim=1))


class SPPF(SPP):
    """Pools in series see as far as larger pools in parallel, for less."""

    def __init__(self, inputs: int, channels: int, kernel: int) -> None:
        super().__init__(inputs, channels, [kernel] * 3)

    def forward(self, features: Tensor) -> Tensor:
        parts = [self.cv1(features)]
        for kernel in self.kernels:
            parts.append(_pool(parts[-1], kernel))
        return self.cv2(torch.cat(parts, dim=1))


class Upsample(nn.Upsample):
    def __init__(self, inputs: int, factor: int) -> None:
        super().__init__(scale_factor=factor, mode="nearest")


class Concat(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()

    def forward(self, *features: Tensor) -> Tensor:
        return torch.cat(features, dim=1)


def _pool(features: Tensor, kernel: int) -> Tensor:
    return functional.max_pool2d(features, kernel, stride=1, padding=kernel // 2)


BLOCKS = {block.__name__: block for block in (Conv, DWConv, Bottleneck, C2f, C2, C3, SPP, SPPF, Upsample, Concat)}
