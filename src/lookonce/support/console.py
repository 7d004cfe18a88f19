"""Writes to the terminal: results go to standard output, notices and progress to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from lookonce.addresses import without_secrets


def notice(message: str) -> None:
    """Print a message to standard error, without the credentials of any URL in it."""
    print(without_secrets(message), file=sys.stderr, flush=True)


def plural(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 box" or "2,000 boxes"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{count:,} {noun}{ending}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> str:
    """Lay out a text table, with the first `left` columns aligned left and the others right. Nothing is cut."""
    from rich.cells import cell_len

    lines = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def format_line(line: list[str]) -> str:
        cells = []
        for column, cell in enumerate(line):
            space = " " * (widths[column] - cell_len(cell))
            cells.append(cell + space if column < left else space + cell)
        return "  ".join(cells).rstrip()

    return "\n".join(map(format_line, lines))


@contextmanager
def progress(label: str, total: float | None, *, visible: bool = True) -> Iterator[Callable[..., None]]:
    """Show a progress bar that is removed at the end. Yields a function that takes the amount done and a status."""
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
