"""An architecture with nothing left to work out: every width, count and source is a plain number."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

IMAGE = -1  # the source of a row that reads the image itself
ACTIVATIONS = ("SiLU", "ReLU", "ReLU6", "LeakyReLU", "Hardswish", "Mish", "Identity")


@dataclass(frozen=True)
class Activation:
    name: str = "SiLU"
    slope: float = 0.0  # of LeakyReLU, below zero

    def __post_init__(self) -> None:
        if self.name not in ACTIVATIONS:
            raise ValueError(f"the activation {self.name} is not one of {', '.join(ACTIVATIONS)}")


@dataclass(frozen=True)
class Row:
    block: str
    sources: tuple[int, ...]  # earlier rows, or IMAGE
    settings: dict[str, Any]  # the block's keyword arguments, in both of its forms
    copies: int = 1  # how many times the block is stacked

    @property
    def is_plug_in(self) -> bool:
        """Then `settings` holds its `arguments`, and the `channels`, `stride` and `tensors` that they came to."""
        return "tensors" in self.settings

    @property
    def is_head(self) -> bool:
        return "classes" in self.settings

    def module_names(self, index: int) -> list[str]:
        """What the names of each copy's tensors start with, where this is the row of that number."""
        return [f"model.{index}"] if self.copies == 1 else [f"model.{index}.{copy}" for copy in range(self.copies)]


@dataclass(frozen=True)
class Architecture:
    rows: tuple[Row, ...]  # the last is a head. Where there are several, each has classes of its own
    epsilon: float = 1e-3  # of BatchNorm
    activation: Activation = Activation()
    other_activations: dict[str, Activation] = field(default_factory=dict)  # by unit, such as "model.9.cv1"
    normalisation: tuple[tuple[float, ...], ...] | None = None  # RGB means and deviations, which early classifiers use

    @property
    def head(self) -> Row:
        return self.rows[-1]

    @property
    def heads(self) -> list[int]:
        return [index for index, row in enumerate(self.rows) if row.is_head]

    @property
    def output(self) -> Row:
        """A head whose outputs have the channels of all the heads' together. Each has prototypes of its own."""
        summed = ("classes", "extras") if self.head.block == "Segment" else ("classes",)
        sums = {name: sum(self.rows[index].settings[name] for index in self.heads) for name in summed}
        return replace(self.head, settings=self.head.settings | sums)

    @property
    def head_name(self) -> str:
        """What the names of the head's tensors start with."""
        return f"model.{len(self.rows) - 1}"

    @property
    def class_count(self) -> int:
        return self.output.settings["classes"]

    @property
    def plug_ins(self) -> list[str]:
        return list(dict.fromkeys(row.block for row in self.rows if row.is_plug_in))

    @property
    def keypoint_shape(self) -> tuple[int, int] | None:
        dimensions = self.head.settings.get("dimensions")
        return (self.head.settings["extras"] // dimensions, dimensions) if dimensions else None

    def activation_of(self, unit: str) -> Activation:
        return self.other_activations.get(unit, self.activation)

    def with_head(self, **settings: int) -> "Architecture":
        return replace(self, rows=(*self.rows[:-1], replace(self.head, settings=self.head.settings | settings)))

    def to_json(self) -> dict[str, Any]:
        """A source is stored as [row, output], and heads as a list, so that the format outlives today's blocks."""
        stored = asdict(self)
        for row in stored["rows"]:
            row["sources"] = [[source, 0] for source in row["sources"]]
        return stored | {"heads": self.heads}

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Architecture":
        outputs = {output for row in stored["rows"] for _, output in row["sources"]}
        if outputs != {0}:
            raise ValueError("it has rows with several outputs, which need a newer lookonce")
        return Architecture(
            tuple(Row(**row | {"sources": tuple(source for source, _ in row["sources"])}) for row in stored["rows"]),
            float(stored["epsilon"]),
            Activation(**stored["activation"]),
            {unit: Activation(**activation) for unit, activation in stored["other_activations"].items()},
            stored["normalisation"] and tuple(tuple(map(float, part)) for part in stored["normalisation"]),
        )
