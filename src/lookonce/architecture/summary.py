"""The table that `info` prints."""

from dataclasses import dataclass

from lookonce.architecture.plan import unroll
from lookonce.architecture.rows import IMAGE, Architecture
from lookonce.support.console import format_table

TITLES = ("row", "from", "block", "output", "parameters", "GFLOPs")


@dataclass(frozen=True)
class Summary:
    rows: int
    parameters: int
    gigaflops: float
    lines: list[tuple[object, ...]]  # under `TITLES`

    @property
    def table(self) -> str:
        return format_table(TITLES, self.lines, left=3)


def summarise(architecture: Architecture, shape: tuple[int, int]) -> Summary:
    """Shapes and costs for an input of this height and width. Parameters are counted before BatchNorm is folded."""
    plan = unroll(architecture)
    lines, parameters, gigaflops = [], 0, 0.0
    for index, row in enumerate(architecture.rows):
        last = plan.rows[index][-1]
        output = f"{last.channels} × {shape[0] // last.stride} × {shape[1] // last.stride}"
        if row.is_head:
            own = (level.boxes.stride for level in plan.levels if level.boxes in plan.rows[index])
            points = sum(shape[0] * shape[1] // stride**2 for stride in own)
            values = 4 + row.settings["classes"] + row.settings.get("extras", 0)
            output = f"{values} × {points}" if points else str(architecture.class_count)
        count, cost = plan.parameters(index), plan.gigaflops(index, shape[0] * shape[1])
        parameters, gigaflops = parameters + count, gigaflops + cost
        sources = ", ".join("image" if source == IMAGE else str(source) for source in row.sources)
        repeats = row.settings.get("depth", row.copies)
        block = row.block + (f" ×{repeats}" if repeats > 1 else "")
        lines.append((index, sources, block, output, f"{count:,}", f"{cost:.2f}"))
    return Summary(len(lines), parameters, gigaflops, list(lines))
