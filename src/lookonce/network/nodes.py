"""The operations that a network is made of, one dataclass each.

A node gives one feature map of batch × channels × height × width. It refers to its inputs by name, and holds all of its
own widths, so a network with arbitrary channel counts is an ordinary one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeAlias

from lookonce.network.activations import IDENTITY, Activation

TensorShapes: TypeAlias = dict[str, tuple[int, ...]]

MAX_COUNT = 100_000  # of channels, groups and the like
MAX_STRIDE = 1024
POOLED = 0  # the output stride of a map that has one cell, whatever the image's size
BATCH_NORM_TENSORS = ("weight", "bias", "running_mean", "running_var")


@dataclass(frozen=True, kw_only=True)
class BaseNode(ABC):
    name: str  # such as "model.2.cv1". The names of its tensors start with this
    inputs: tuple[str, ...] = ()
    channels: int = 0
    output_stride: int = 0  # image pixels per cell

    only_moves_values: ClassVar[bool] = False  # whether each output value is one of the input values

    def connected(self, sources: Sequence["Node"]) -> Self:
        """Return this node reading `sources`, with the shapes that follow. Raises ValueError if they do not fit."""
        node = replace(self, inputs=tuple(source.name for source in sources), **self.infer(*sources))
        require_counts(channels=node.channels)
        if node.output_stride != POOLED and MAX_STRIDE % node.output_stride:
            raise ValueError(f"its output's stride, {node.output_stride}, is not a power of two up to {MAX_STRIDE}")
        return node

    @abstractmethod
    def infer(self, *sources: "Node") -> dict[str, Any]:
        """Check the inputs, and return the fields that follow from them."""

    @property
    def tensor_shapes(self) -> TensorShapes:
        """The tensors that a checkpoint holds for this node."""
        return {}

    def multiply_adds(self, pixels: int) -> float:
        """Count the multiply-adds with weights, for an image of so many pixels."""
        return 0


@dataclass(frozen=True, kw_only=True)
class Input(BaseNode):
    """The image: RGB from 0 to 1, less `mean` and divided by `std`. Only early classifiers set those."""

    name: str = "image"
    channels: int = 3
    output_stride: int = 1
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    def infer(self, *sources: "Node") -> dict[str, Any]:
        is_finite = all(map(math.isfinite, (*self.mean, *self.std)))
        if sources or not (len(self.mean) == len(self.std) == 3 and is_finite and all(self.std)):
            raise ValueError("the normalisation of the input is not valid")
        return {"channels": 3, "output_stride": 1}

    @property
    def normalises(self) -> bool:
        return (self.mean, self.std) != (Input.mean, Input.std)


@dataclass(frozen=True, kw_only=True)
class Convolution(BaseNode):
    """What `Conv` and `Conv2d` share. A depthwise one has as many channels and groups as its input has channels."""

    in_channels: int = 0
    kernel: int = 1
    stride: int = 1
    padding: int = 0
    groups: int = 1
    dilation: int = 1
    depthwise: bool = False
    activation: Activation = IDENTITY

    def infer(self, *sources: "Node") -> dict[str, Any]:
        source = _one_map(sources)
        channels, groups = (source.channels, source.channels) if self.depthwise else (self.channels, self.groups)
        require_counts(channels=channels, kernel=self.kernel, stride=self.stride, groups=groups, dilation=self.dilation)
        if channels % groups or source.channels % groups:
            raise ValueError(f"{groups} groups do not divide {source.channels} and {channels} channels")
        reach = self.dilation * (self.kernel - 1) + 1
        if type(self.padding) is not int or not max(reach - self.stride, 0) <= 2 * self.padding < reach:
            raise ValueError(
                f"kernel {self.kernel}, stride {self.stride} and padding {self.padding} do not divide the image evenly"
            )
        output_stride = source.output_stride * self.stride
        return {"in_channels": source.channels, "channels": channels, "groups": groups, "output_stride": output_stride}

    @property
    def kernel_shape(self) -> tuple[int, ...]:
        return self.channels, self.in_channels // self.groups, self.kernel, self.kernel

    def multiply_adds(self, pixels: int) -> float:
        return math.prod(self.kernel_shape) * pixels / self.output_stride**2


@dataclass(frozen=True, kw_only=True)
class Conv(Convolution):
    """A convolution without bias, BatchNorm, and an activation."""

    eps: float = 1e-3

    def infer(self, *sources: "Node") -> dict[str, Any]:
        if not 0 <= self.eps < 1:
            raise ValueError("BatchNorm's eps must be from 0 to 1")
        return super().infer(*sources)

    @property
    def tensor_shapes(self) -> TensorShapes:
        batch_norm = {f"{self.name}.bn.{part}": (self.channels,) for part in BATCH_NORM_TENSORS}
        return {f"{self.name}.conv.weight": self.kernel_shape, **batch_norm}


@dataclass(frozen=True, kw_only=True)
class Conv2d(Convolution):
    """A convolution with a bias: a head's output, or a `Conv` whose BatchNorm was folded."""

    @property
    def tensor_shapes(self) -> TensorShapes:
        return {f"{self.name}.weight": self.kernel_shape, f"{self.name}.bias": (self.channels,)}


@dataclass(frozen=True, kw_only=True)
class ConvTranspose(BaseNode):
    """Learnt upsampling: a transposed convolution with a bias, whose kernel and stride are both `factor`."""

    in_channels: int = 0
    factor: int

    def infer(self, *sources: "Node") -> dict[str, Any]:
        source = _one_map(sources)
        return {"in_channels": source.channels, "output_stride": _upsampled_stride(source, self.factor)}

    @property
    def tensor_shapes(self) -> TensorShapes:
        kernel_shape = self.in_channels, self.channels, self.factor, self.factor
        return {f"{self.name}.weight": kernel_shape, f"{self.name}.bias": (self.channels,)}

    def multiply_adds(self, pixels: int) -> float:
        return self.in_channels * self.channels * pixels / self.output_stride**2


@dataclass(frozen=True, kw_only=True)
class Linear(BaseNode):
    """A fully connected layer on a pooled map. Training's `dropout` applies to its input."""

    in_channels: int = 0

    def infer(self, *sources: "Node") -> dict[str, Any]:
        if [source.output_stride for source in sources] != [POOLED]:
            raise ValueError("a linear layer takes one pooled input")
        return {"in_channels": sources[0].channels, "output_stride": POOLED}

    @property
    def tensor_shapes(self) -> TensorShapes:
        return {f"{self.name}.weight": (self.channels, self.in_channels), f"{self.name}.bias": (self.channels,)}

    def multiply_adds(self, pixels: int) -> float:
        return self.in_channels * self.channels


@dataclass(frozen=True, kw_only=True)
class Split(BaseNode):
    """Part number `index` of the input's channels, when those are cut into runs of `sizes`."""

    sizes: tuple[int, ...]
    index: int

    only_moves_values = True

    def infer(self, *sources: "Node") -> dict[str, Any]:
        source = _one_map(sources)
        for size in self.sizes:
            require_counts(size=size)
        if sum(self.sizes) != source.channels or self.index not in range(len(self.sizes)):
            raise ValueError(f"{source.channels} channels cannot be split into {list(self.sizes)}")
        return {"channels": self.sizes[self.index], "output_stride": source.output_stride}


@dataclass(frozen=True, kw_only=True)
class Concat(BaseNode):
    """The inputs' channels, one input after the other."""

    only_moves_values = True

    def infer(self, *sources: "Node") -> dict[str, Any]:
        return {"channels": sum(source.channels for source in sources), "output_stride": _common_stride(sources)}


@dataclass(frozen=True, kw_only=True)
class Add(BaseNode):
    """The sum of two maps of one shape."""

    def infer(self, *sources: "Node") -> dict[str, Any]:
        first, second = sources
        if first.channels != second.channels:
            raise ValueError(f"{first.channels} channels cannot be added to {second.channels}")
        return {"channels": first.channels, "output_stride": _common_stride(sources)}


@dataclass(frozen=True, kw_only=True)
class MaxPool(BaseNode):
    """Max pooling at stride 1, padded to keep the size."""

    kernel: int

    only_moves_values = True

    def infer(self, *sources: "Node") -> dict[str, Any]:
        source = _one_map(sources)
        require_counts(kernel=self.kernel)
        if self.kernel % 2 == 0:
            raise ValueError(f"a pool's size must be odd, not {self.kernel}")
        return {"channels": source.channels, "output_stride": source.output_stride}


@dataclass(frozen=True, kw_only=True)
class Upsample(BaseNode):
    """Nearest-neighbour upsampling."""

    factor: int

    only_moves_values = True

    def infer(self, *sources: "Node") -> dict[str, Any]:
        source = _one_map(sources)
        return {"channels": source.channels, "output_stride": _upsampled_stride(source, self.factor)}


@dataclass(frozen=True, kw_only=True)
class GlobalAveragePool(BaseNode):
    """The mean over the whole image, as batch × channels × 1 × 1."""

    def infer(self, *sources: "Node") -> dict[str, Any]:
        return {"channels": _one_map(sources).channels, "output_stride": POOLED}


@dataclass(frozen=True, kw_only=True)
class Attention(BaseNode):
    """Dot-product attention over all positions. It reads queries, keys and values, each laid out head by head."""

    heads: int
    scale: float  # of the dot products, before the softmax
    key_channels: int = 0  # of all heads together

    def infer(self, *sources: "Node") -> dict[str, Any]:
        queries, keys, values = sources
        require_counts(heads=self.heads)
        if queries.channels != keys.channels or keys.channels % self.heads or values.channels % self.heads:
            raise ValueError(f"{self.heads} heads cannot share {[source.channels for source in sources]} channels")
        if not 0 < self.scale < math.inf:
            raise ValueError("the scale of attention must be a positive number")
        return {"key_channels": keys.channels, "channels": values.channels, "output_stride": _common_stride(sources)}


@dataclass(frozen=True, kw_only=True)
class CustomBlock(BaseNode):
    """A user's torch module, by its registered name. Its shapes were found by trying it, and cannot change."""

    block: str
    arguments: tuple[Any, ...]
    in_channels: tuple[int, ...]  # of each input
    tensors: TensorShapes  # under the module's own names
    eps: float = 1e-3  # of its BatchNorm layers

    def infer(self, *sources: "Node") -> dict[str, Any]:
        require_counts(stride=self.output_stride)
        if tuple(source.channels for source in sources) != self.in_channels:
            raise ValueError(f"the block {self.block} was made for {list(self.in_channels)} input channels")
        return {}

    @property
    def tensor_shapes(self) -> TensorShapes:
        return {f"{self.name}.{part}": shape for part, shape in self.tensors.items()}


Node: TypeAlias = (
    Input
    | Conv
    | Conv2d
    | ConvTranspose
    | Linear
    | Split
    | Concat
    | Add
    | MaxPool
    | Upsample
    | GlobalAveragePool
    | Attention
    | CustomBlock
)


def require_counts(**counts: object) -> None:
    """Raise ValueError, naming the keyword, unless each value is a usable positive integer."""
    for name, count in counts.items():
        if type(count) is not int or not 0 < count <= MAX_COUNT:
            raise ValueError(f"{name} must be a whole number from 1 to {MAX_COUNT:,}")


def _one_map(sources: Sequence[Node]) -> Node:
    if len(sources) != 1 or sources[0].output_stride == POOLED:
        raise ValueError("it takes one input, which is not pooled")
    return sources[0]


def _common_stride(sources: Sequence[Node]) -> int:
    strides = [source.output_stride for source in sources]
    if len(set(strides)) != 1:
        raise ValueError(f"its inputs have different strides, {strides}")
    return strides[0]


def _upsampled_stride(source: Node, factor: int) -> int:
    require_counts(factor=factor)
    if source.output_stride % factor:
        raise ValueError(f"stride {source.output_stride} cannot be upsampled {factor} times")
    return source.output_stride // factor
