"""The terminal: results go to standard output, notices and progress to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from lookonce.addresses import without_secrets


def notice(message: str) -> None:
    print(without_secrets(message), file=sys.stderr, flush=True)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("s", "x")) else "s")


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> str:
    """The first `left` columns are aligned left and the others right. Nothing is wrapped or cut."""
    from rich.cells import cell_len

    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return cell + space if column < left else space + cell

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(line)).rstrip() for line in lines)


@contextmanager
def progress(label: str, total: float | None, *, visible: bool = True) -> Iterator[Callable[..., None]]:
    """A bar with the time left, gone when it ends. Call what it yields with the amount done, and a status."""
    if not visible:
        yield lambda done, status="": None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (TextColumn(label, markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(
        *columns,
        TextColumn("left  {task.description}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=600,
        redirect_stdout=sys.stdout.isatty(),
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, status="": bar.update(task, completed=done, description=status)
