"""An architecture unrolled into steps: the source of tensor shapes, costs and the inference graphs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lookonce.architecture.blocks import BLOCKS
from lookonce.architecture.heads import HEADS, HeadSteps, Level
from lookonce.architecture.rows import IMAGE, Architecture, Row
from lookonce.architecture.steps import Recorder, Step

MAX_PARAMETERS = 500_000_000  # an ONNX graph holds 2 GiB


ABSENT = -100.0  # the logit of a class at the points of another head


class Margins(NamedTuple):
    """How many of the model's channels come before and after a level's own, where it has several heads."""

    classes: tuple[int, int]
    extras: tuple[int, int]


@dataclass(frozen=True)
class Plan:
    rows: list[list[Step]]  # the steps of each row; the last step is the row's output
    levels: list[Level]  # head after head, finest first; a classifier has none
    margins: list[Margins]  # of each level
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
        tensors |= {name: shape for name, shape in self.constants.items() if name.startswith(f"model.{row}.")}
        return sum(math.prod(shape) for name, shape in tensors.items() if ".running_" not in name)

    def gigaflops(self, row: int, pixels: int) -> float:
        """Twice the multiply-adds of the row's convolutions, on an input of so many pixels."""
        return 2e-9 * sum(step.multiply_adds(pixels) for step in self.rows[row])


class Unroller:
    """Takes rows one by one. Raises ValueError, naming the row, where one cannot work."""

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self.net = Recorder()
        self.rows: list[list[Step]] = []
        self.heads: dict[int, HeadSteps] = {}  # by row
        for row in rows:
            self.add(row)

    def inputs(self, sources: Sequence[int]) -> list[Step]:
        if not sources or not all(IMAGE <= source < len(self.rows) for source in sources):
            raise ValueError(f"a row can read only earlier rows, not {list(sources)}")
        return [self.net.steps[0] if source == IMAGE else self.rows[source][-1] for source in sources]

    def add(self, row: Row) -> None:
        index, first = len(self.rows), len(self.net.steps)
        with naming_row(index, row.block):
            if not (row.block in BLOCKS or row.block in HEADS or row.is_plug_in) or row.copies < 1:
                raise ValueError("this block cannot stand here")
            inputs = self.inputs(row.sources)
            if row.block in HEADS:
                self.heads[index] = HEADS[row.block].steps(self.net, f"model.{index}", inputs, **row.settings)
            elif len(inputs) != 1 and row.block != "Concat" and not row.is_plug_in:
                raise ValueError("it takes one input")
            else:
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
    if architecture.head.block not in HEADS:
        raise ValueError(f"the last row must be a head: {', '.join(HEADS)}")
    body, output = Unroller(architecture.rows), architecture.output.settings
    constants: dict[str, tuple[int, ...]] = {}
    levels, margins, before = [], [], {"classes": 0, "extras": 0}
    for index, head in body.heads.items():
        settings = architecture.rows[index].settings
        if len(body.heads) > 1 and (not head.levels or _kind(architecture.rows[index]) != _kind(architecture.head)):
            raise ValueError("several heads must all find objects of one kind")
        after = {name: output.get(name, 0) - settings.get(name, 0) - count for name, count in before.items()}
        levels += head.levels
        margins += [Margins(*((before[name], after[name]) for name in before))] * len(head.levels)
        before["classes"] += settings["classes"]
        before["extras"] += settings["extras"] if head.whole and head.levels else 0
        if head.levels:
            constants[f"model.{index}.dfl.conv.weight"] = (1, settings["bins"], 1, 1)
    wholes = [head.whole for head in body.heads.values() if head.whole]
    if len(wholes) > 1:
        wholes = [body.net.concat(wholes)]
        body.rows[-1] += wholes
    plan = Plan(body.rows, levels, margins, next(iter(wholes), None), constants)
    if sum(map(math.prod, plan.tensors.values())) > MAX_PARAMETERS:
        raise ValueError(f"the network has more than the limit of {MAX_PARAMETERS:,} parameters")
    return plan


def _kind(head: Row) -> tuple[object, ...]:
    return head.block, *(head.settings.get(name) for name in ("bins", "extras", "dimensions"))
