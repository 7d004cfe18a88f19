"""An architecture unrolled into steps: the source of tensor shapes, costs and the inference graphs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from lookonce.architecture.blocks import BLOCKS
from lookonce.architecture.heads import HEADS, Level
from lookonce.architecture.rows import IMAGE, Architecture, Row
from lookonce.architecture.steps import Recorder, Step

MAX_PARAMETERS = 500_000_000  # an ONNX graph holds 2 GiB


@dataclass(frozen=True)
class Plan:
    rows: list[list[Step]]  # the steps of each row; the last step is the row's output
    levels: list[Level]  # finest first; a classifier has none
    whole: Step | None  # the prototypes, or a classifier's logits
    constants: dict[str, tuple[int, ...]]  # tensors that checkpoints hold and nothing computes with

    @property
    def steps(self) -> list[Step]:
        return [step for row in self.rows for step in row]

    @property
    def outputs(self) -> list[Step]:
        return [step for step in (*(step for level in self.levels for step in level), self.whole) if step]

    @property
    def dense_outputs(self) -> list[Step]:
        """What is computed everywhere: each level's features and class logits, and then `whole`."""
        pairs = [step for level in self.levels for step in (level.features, level.classes)]
        return [*pairs, self.whole] if self.whole else pairs

    @property
    def sparse_steps(self) -> set[Step]:
        return {step for level in self.levels for branch in level.sparse_branches for step in branch}

    @property
    def class_outputs(self) -> list[Step]:
        return [level.classes for level in self.levels] or self.outputs

    @property
    def image(self) -> Step:
        return self.rows[0][0].inputs[0]

    @property
    def strides(self) -> list[int]:
        return [level.boxes.stride for level in self.levels]

    @cached_property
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
        return 2e-9 * sum(step.multiply_adds(pixels) for step in self.rows[row])


class Unroller:
    """Takes the rows below the head one by one. Raises ValueError, naming the row, where one cannot work."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self.net = Recorder()
        self.rows: list[list[Step]] = []
        for row in rows:
            self.add(row)

    def inputs(self, sources: Sequence[int]) -> list[Step]:
        if not sources or not all(IMAGE <= source < len(self.rows) for source in sources):
            raise ValueError(f"a row can read only earlier rows, not {list(sources)}")
        return [self.net.steps[0] if source == IMAGE else self.rows[source][-1] for source in sources]

    def add(self, row: Row) -> None:
        index, first = len(self.rows), len(self.net.steps)
        with naming_row(index, row.block):
            if not (row.block in BLOCKS or row.is_plug_in) or row.copies < 1:
                raise ValueError("this block cannot stand here")
            inputs = self.inputs(row.sources)
            if len(inputs) != 1 and row.block != "Concat" and not row.is_plug_in:
                raise ValueError("it takes one input")
            for name in row.module_names(index):
                inputs = [self._block(row, name, inputs)]
        self.rows.append(self.net.steps[first:])

    def _block(self, row: Row, name: str, inputs: list[Step]) -> Step:
        if not row.is_plug_in:
            return BLOCKS[row.block](self.net, name, *inputs, **row.settings)
        output = self.net.plug_in(name, inputs, *(row.settings[key] for key in ("channels", "stride", "tensors")))
        if row.copies > 1 and [(step.channels, step.side) for step in inputs] != [(output.channels, output.side)]:
            raise ValueError("a block of your own can be repeated only if it keeps its input's shape")
        return output


@contextmanager
def naming_row(index: int, block: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"row {index} ({block}): {error}") from error


def unroll(architecture: Architecture) -> Plan:
    head, name = architecture.head, architecture.head_name
    if head.block not in HEADS:
        raise ValueError(f"the last row must be a head: {', '.join(HEADS)}")
    body = Unroller(architecture.rows[:-1])
    first = len(body.net.steps)
    with naming_row(len(body.rows), head.block):
        outputs = HEADS[head.block].steps(body.net, name, body.inputs(head.sources), **head.settings)
    constants: dict[str, tuple[int, ...]] = {}
    if outputs.levels:
        constants[f"{name}.dfl.conv.weight"] = (1, head.settings["bins"], 1, 1)
    plan = Plan([*body.rows, body.net.steps[first:]], outputs.levels, outputs.whole, constants)
    if sum(map(math.prod, plan.tensors.values())) > MAX_PARAMETERS:
        raise ValueError(f"the network has more than the limit of {MAX_PARAMETERS:,} parameters")
    return plan
