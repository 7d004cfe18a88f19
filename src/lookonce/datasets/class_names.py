"""Finding classes by the names or numbers that a user writes."""

from collections.abc import Sequence

from lookonce.datasets.dataset import name_key
from lookonce.errors import UsageError, did_you_mean

_MOST_NAMES_LISTED = 8


def numbers_of(written: str, names: Sequence[str]) -> list[int]:
    """List the classes of exactly this name, or else of a name like it, or else the one of this number."""
    numbers = [number for number, name in enumerate(names) if name == written]
    numbers = numbers or [number for number, name in enumerate(names) if name_key(name) == name_key(written)]
    return numbers or [number for number in range(len(names)) if str(number) == written]


def class_numbers(
    classes: str | Sequence[int] | Sequence[str], names: Sequence[str], option: str = "classes"
) -> tuple[int, ...]:
    """Turn `classes` or `blur` into class numbers, in ascending order. A number comes before a class of that name."""
    if isinstance(classes, str):  # a name may hold spaces, and even commas
        parts = [classes] if classes in names else classes.strip("[]()").split(",")
        classes = [part.strip().strip("'\"") for part in parts if part.strip()]
    numbers = set()
    for written in map(str, classes):
        if written.isdecimal() and int(written) < len(names):
            numbers.add(int(written))
        elif found := numbers_of(written, names):
            numbers.update(found)
        elif written.isdecimal():
            raise UsageError(f"{option} names {written}, but the classes are 0 to {len(names) - 1}.")
        else:
            hint = did_you_mean(written, names) or f" The classes are {some_of(names)}."
            raise UsageError(f"{option} names '{written}', which is not a class.{hint}")
    return tuple(sorted(numbers))


def some_of(names: Sequence[str]) -> str:
    """List the first few names for a message, and count the rest."""
    listed, others = ", ".join(names[:_MOST_NAMES_LISTED]), len(names) - _MOST_NAMES_LISTED
    return f"{listed} and {others} more" if others > 0 else listed
