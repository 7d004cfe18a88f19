"""The few operations that every block is made of, recorded with their shapes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

# Shapes are followed for a square image of this side, which every usable stride divides.
PROBE_SIDE = 1024
MAX_STEPS = 10_000

Operation = Literal["image", "unit", "projection", "concat", "half", "add", "pool", "upsample"]


@dataclass(frozen=True, eq=False)
class Step:
    """A `unit` is convolution, BatchNorm and activation. A `projection` is a 1×1 convolution with a bias."""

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

    @property
    def stride(self) -> int:
        """Input pixels per cell."""
        return PROBE_SIDE // self.side

    @property
    def kernel_shape(self) -> tuple[int, ...]:
        return self.channels, self.inputs[0].channels // self.groups, self.kernel, self.kernel

    @property
    def tensors(self) -> dict[str, tuple[int, ...]]:
        if self.operation == "projection":
            return {f"{self.name}.weight": self.kernel_shape, f"{self.name}.bias": (self.channels,)}
        if self.operation == "unit":
            norm = {
                f"{self.name}.bn.{part}": (self.channels,) for part in ("weight", "bias", "running_mean", "running_var")
            }
            return {f"{self.name}.conv.weight": self.kernel_shape, **norm}
        return {}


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
        return self._add(Step("projection", (source,), channels, source.side, name))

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
        _require_counts(factor=factor)
        if source.stride % factor:
            raise ValueError(f"stride {source.stride} cannot be upsampled {factor} times")
        return self._add(Step("upsample", (source,), source.channels, source.side * factor, step=factor))

    def _add(self, step: Step) -> Step:
        if len(self.steps) >= MAX_STEPS:
            raise ValueError(f"the network has more than {MAX_STEPS:,} layers")
        self.steps.append(step)
        return step


def _require_counts(**counts: object) -> None:
    for name, count in counts.items():
        if type(count) is not int or not 0 < count <= 100_000:
            raise ValueError(f"{name} must be a whole number from 1 to 100,000")
