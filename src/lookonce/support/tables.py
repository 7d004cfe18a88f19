"""Writes CSV that a spreadsheet can open safely."""

import csv
import io
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from lookonce.errors import LookonceError
from lookonce.support.console import warn
from lookonce.support.files import append_text, write_whole, writing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Format rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escape_formula, row) for row in rows)
    return text.getvalue()


def update_table(path: Path, text: str, *, append: bool = False) -> Path:
    """Rewrite a CSV file that a run keeps up to date, or append to it, and return the path that has it now.

    On Windows, a spreadsheet locks the file that it shows. The table then goes on in `NAME.latest.csv`.
    """
    latest = path.with_suffix(".latest.csv")

    def write(target: Path) -> Path:
        if append:
            append_text(target, text)
        else:
            write_whole(target, text.encode())
        return target

    try:
        write(path)
    except LookonceError as error:
        if not (isinstance(error.__cause__, PermissionError) and path.exists()):
            raise
        if not latest.exists():
            warn(f"{path} is open in another program, so it goes on in {latest.name}.")
        if append:
            with writing(latest):
                shutil.copyfile(path, latest)
        return write(latest)
    if not append:
        with suppress(OSError):  # there is none, or that one is open now
            latest.unlink()
    return path


def _escape_formula(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
