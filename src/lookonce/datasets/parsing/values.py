"""Parsing the values in label files."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.geometry.types import Shape
from lookonce.support.documents import DocumentError

# What indexing and converting raise when a parsed file does not have the expected structure.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)


def finite_numbers(values: Sequence[Any]) -> list[float]:
    """Convert numbers, or their texts with a decimal point or comma. Anything else raises one of `MALFORMED`."""
    try:
        numbers = list(map(float, values))
    except ValueError:
        numbers = [float(value.replace(",", ".") if isinstance(value, str) else value) for value in values]
    if isinstance(values, str) or (numbers and not (math.isfinite(sum(numbers)) and max(map(abs, numbers)) < 1e9)):
        raise ValueError("a number is out of range")
    return numbers


def class_name(written: Any) -> str:
    """Return a class's name, which may be written as a number. Raises ValueError if there is none."""
    if not isinstance(written, str | int) or not (name := str(written).strip()):
        raise ValueError("a label has no class")
    return name


def stated_shape(height: Any, width: Any) -> Shape | None:
    """Return the image size that a label file states, or None where its tool wrote 0 or nothing."""
    try:
        rows, columns = map(round, finite_numbers([height, width]))
    except MALFORMED:
        return None
    return (rows, columns) if min(rows, columns) > 0 else None


@contextmanager
def parsing_row(findings: Findings, place: str, row: str, expected: str) -> Iterator[None]:
    """Report a `MALFORMED` error in the body as an error in this row, and go on. `expected` spells a row out."""
    try:
        yield
    except MALFORMED:
        findings.add("error", "a row cannot be read", f"{place}: {row[:60]!r}", f"A row is `{expected}`.", "row")


@contextmanager
def parsing_as(format_name: str, file: str) -> Iterator[None]:
    """Turn the `MALFORMED` errors that a format's parser lets through into a DocumentError that names the file."""
    try:
        yield
    except MALFORMED as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        cause = f"this is not valid {format_name} ({detail})"
        raise DocumentError(file, cause, "Correct the file, or export it again.") from error
