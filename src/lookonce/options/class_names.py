"""Checks the class names that a user assigns to a model."""

from collections.abc import Iterable, Mapping

from lookonce.errors import UsageError


def names_in_order(names: Mapping[int, str] | Iterable[str], count: int) -> tuple[str, ...]:
    """Check that `names` names each of `count` classes, and order them by number. Numbers may be text, as in JSON."""
    if isinstance(names, str | bytes | set | frozenset) or not isinstance(names, Iterable):
        raise UsageError(f"names must be a list, or a dict by class number, not a {type(names).__name__}.")
    entries = list(names.items() if isinstance(names, Mapping) else enumerate(names))
    if len(entries) != count:
        raise UsageError(
            f"names has {len(entries)} entries, but the model has {count} classes. Give a name for each, "
            "or rename one with model.names[0] = 'name'. To find only some classes, predict with classes=[...]."
        )
    by_number = {str(number): str(name) for number, name in entries}
    if missing := [number for number in range(count) if str(number) not in by_number]:
        raise UsageError(f"names has no class {missing[0]}. Its keys must be the numbers 0 to {count - 1}.")
    return tuple(by_number[str(number)] for number in range(count))
