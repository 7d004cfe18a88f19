"""An architecture unrolled into steps: the source of tensor shapes, costs and the inference graphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from lookonce.architecture.blocks import BLOCKS, detect
from lookonce.architecture.rows import IMAGE, Architecture, Row
from lookonce.architecture.steps import Recorder, Step

MAX_PARAMETERS = 500_000_000  # an ONNX graph holds 2 GiB


@dataclass(frozen=True)
class Plan:
    rows: list[list[Step]]  # the steps of each row; the last step is the row's output
    outputs: list[tuple[Step, Step]]  # box and class logits, by level
    constants: dict[str, tuple[int, ...]]  # tensors that checkpoints hold and nothing computes with

    @property
    def steps(self) -> list[Step]:
        return [step for row in self.rows for step in row]

    @property
    def image(self) -> Step:
        return self.rows[0][0].inputs[0]

    @property
    def strides(self) -> list[int]:
        return [boxes.stride for boxes, _ in self.outputs]

    @property
    def largest_stride(self) -> int:
        """What the sides of an input must be a multiple of."""
        return max(step.stride for step in self.steps)

    @property
    def tensors(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for step in self.steps for name, shape in step.tensors.items()} | self.constants

    def parameters(self, row: int) -> int:
        tensors = {name: shape for step in self.rows[row] for name, shape in step.tensors.items()}
        tensors |= self.constants if row == len(self.rows) - 1 else {}
        return sum(math.prod(shape) for name, shape in tensors.items() if ".running_" not in name)

    def gigaflops(self, row: int, pixels: int) -> float:
        """Twice the multiply-adds of the row's convolutions, on an input of so many pixels."""
        return sum(
            2e-9 * math.prod(step.kernel_shape) * pixels / step.stride**2 for step in self.rows[row] if step.tensors
        )


def unroll_body(net: Recorder, rows: Sequence[Row]) -> list[list[Step]]:
    """The steps of rows that have one output each. Raises ValueError, naming the row, where one cannot work."""
    unrolled: list[list[Step]] = []
    for index, row in enumerate(rows):
        first = len(net.steps)
        try:
            if row.block not in BLOCKS or row.copies < 1:
                raise ValueError("this block cannot stand here")
            inputs = _inputs(net, row, unrolled)
            if len(inputs) != 1 and row.block != "Concat":
                raise ValueError("it takes one input")
            for copy in range(row.copies):
                name = f"model.{index}" if row.copies == 1 else f"model.{index}.{copy}"
                inputs = [BLOCKS[row.block](net, name, *inputs, **row.settings)]
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"row {index} ({row.block}): {error}") from error
        unrolled.append(net.steps[first:])
    return unrolled


def unroll(architecture: Architecture) -> Plan:
    net, head = Recorder(), architecture.head
    if head.block != "Detect" or not head.sources:
        raise ValueError("the last row must be a Detect head")
    rows = unroll_body(net, architecture.rows[:-1])
    first = len(net.steps)
    outputs = detect(net, architecture.head_name, _inputs(net, head, rows), **head.settings)
    bins: dict[str, tuple[int, ...]] = {f"{architecture.head_name}.dfl.conv.weight": (1, head.settings["bins"], 1, 1)}
    plan = Plan([*rows, net.steps[first:]], outputs, bins)
    if sum(map(math.prod, plan.tensors.values())) > MAX_PARAMETERS:
        raise ValueError(f"the network has more than the limit of {MAX_PARAMETERS:,} parameters")
    return plan


def _inputs(net: Recorder, row: Row, earlier: list[list[Step]]) -> list[Step]:
    if not all(IMAGE <= source < len(earlier) for source in row.sources):
        raise ValueError(f"a row can read only earlier rows, not {list(row.sources)}")
    return [net.steps[0] if source == IMAGE else earlier[source][-1] for source in row.sources]
