"""The few operations that every block is made of, recorded with their shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

# Shapes are followed for a square image of this side, which every usable stride divides.
PROBE_SIDE = 1024
MAX_STEPS = 10_000

Operation = Literal[
    "image", "unit", "projection", "concat", "half", "add", "pool", "upsample", "spread", "mean", "plug-in"
]


@dataclass(frozen=True, eq=False)
class Step:
    """A `unit` is convolution, BatchNorm and activation. A `projection` is a 1×1 convolution with a bias.

    A `spread` is a transposed convolution whose stride is its kernel. A `mean` is over the whole image.
    """

    operation: Operation
    inputs: tuple["Step", ...] = field(repr=False)
    channels: int
    side: int
    name: str = ""  # what its tensors' names start with
    kernel: int = 1
    step: int = 1  # the stride of a unit, the factor of an upsampling, or which half is taken
    padding: int = 0
    groups: int = 1
    dilation: int = 1
    is_global: bool = False  # whether it has one cell, whatever the image's size
    own_tensors: Mapping[str, Sequence[int]] = field(default_factory=dict, repr=False)  # of a plug-in

    @property
    def stride(self) -> int:
        """Input pixels per cell."""
        return PROBE_SIDE // self.side

    @property
    def only_moves(self) -> bool:
        """Whether each of its values is one of its inputs'."""
        return self.operation in ("concat", "half", "upsample", "pool")

    @property
    def kernel_shape(self) -> tuple[int, ...]:
        return self.channels, self.inputs[0].channels // self.groups, self.kernel, self.kernel

    @property
    def tensors(self) -> dict[str, tuple[int, ...]]:
        if self.operation in ("projection", "spread"):
            kernel = self.kernel_shape[:2] if self.is_global else self.kernel_shape
            return {f"{self.name}.weight": kernel, f"{self.name}.bias": (self.channels,)}
        if self.operation == "unit":
            norm = {
                f"{self.name}.bn.{part}": (self.channels,) for part in ("weight", "bias", "running_mean", "running_var")
            }
            return {f"{self.name}.conv.weight": self.kernel_shape, **norm}
        return {f"{self.name}.{part}": tuple(shape) for part, shape in self.own_tensors.items()}

    def multiply_adds(self, pixels: int) -> float:
        """On an input of so many pixels. A plug-in's are not known."""
        if self.operation not in ("unit", "projection", "spread"):
            return 0
        cells = 1 if self.is_global else pixels / (self.inputs[0] if self.operation == "spread" else self).stride ** 2
        return math.prod(self.kernel_shape) * cells


class Recorder:
    """Collects steps in order. Raises ValueError for a network that cannot work."""

    def __init__(self) -> None:
        self.steps = [Step("image", (), 3, PROBE_SIDE)]

    def unit(
        self,
        name: str,
        source: Step,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        dilation: int = 1,
    ) -> Step:
        _require_counts(channels=channels, kernel=kernel, stride=stride, groups=groups, dilation=dilation)
        if channels % groups or source.channels % groups:
            raise ValueError(f"{groups} groups do not divide {source.channels} and {channels} channels")
        reach = dilation * (kernel - 1) + 1
        padding = reach // 2 if padding is None else padding
        side = (source.side + 2 * padding - reach) // stride + 1
        if type(padding) is not int or side * stride != source.side:
            raise ValueError(f"kernel {kernel}, stride {stride} and padding {padding} do not divide the image evenly")
        return self._add(Step("unit", (source,), channels, side, name, kernel, stride, padding, groups, dilation))

    def projection(self, name: str, source: Step, channels: int) -> Step:
        _require_counts(channels=channels)
        return self._add(Step("projection", (source,), channels, source.side, name, is_global=source.is_global))

    def spread(self, name: str, source: Step, factor: int) -> Step:
        side = _finer_side(source, factor)
        return self._add(Step("spread", (source,), source.channels, side, name, factor, factor))

    def mean(self, source: Step) -> Step:
        return self._add(Step("mean", (source,), source.channels, source.side, is_global=True))

    def plug_in(
        self, name: str, sources: Sequence[Step], channels: int, stride: int, tensors: Mapping[str, Sequence[int]]
    ) -> Step:
        _require_counts(channels=channels, stride=stride)
        if PROBE_SIDE % stride:
            raise ValueError(f"its output's stride, {stride}, is not a power of two")
        return self._add(Step("plug-in", tuple(sources), channels, PROBE_SIDE // stride, name, own_tensors=tensors))

    def concat(self, sources: Sequence[Step]) -> Step:
        if len({source.side for source in sources}) != 1:
            raise ValueError(f"its inputs have different strides, {[source.stride for source in sources]}")
        return self._add(Step("concat", tuple(sources), sum(source.channels for source in sources), sources[0].side))

    def halves(self, source: Step) -> list[Step]:
        return [self._add(Step("half", (source,), source.channels // 2, source.side, step=half)) for half in (0, 1)]

    def add(self, first: Step, second: Step) -> Step:
        return self._add(Step("add", (first, second), first.channels, first.side))

    def pool(self, source: Step, kernel: int) -> Step:
        _require_counts(kernel=kernel)
        if kernel % 2 == 0:
            raise ValueError(f"a pool's size must be odd, not {kernel}")
        return self._add(Step("pool", (source,), source.channels, source.side, kernel=kernel, padding=kernel // 2))

    def upsample(self, source: Step, factor: int) -> Step:
        return self._add(Step("upsample", (source,), source.channels, _finer_side(source, factor), step=factor))

    def _add(self, step: Step) -> Step:
        if len(self.steps) >= MAX_STEPS:
            raise ValueError(f"the network has more than {MAX_STEPS:,} layers")
        self.steps.append(step)
        return step


def _finer_side(source: Step, factor: int) -> int:
    _require_counts(factor=factor)
    if source.stride % factor:
        raise ValueError(f"stride {source.stride} cannot be upsampled {factor} times")
    return source.side * factor


def _require_counts(**counts: object) -> None:
    for name, count in counts.items():
        if type(count) is not int or not 0 < count <= 100_000:
            raise ValueError(f"{name} must be a whole number from 1 to 100,000")
