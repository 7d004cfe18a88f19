"""Resolves `conf={...}` to a score threshold for each class."""

from collections.abc import Mapping, Sequence

from lookonce.datasets.dataset import name_key
from lookonce.errors import UsageError, did_you_mean

OTHERS = "default"


def class_thresholds(given: Mapping[str, float], names: Sequence[str], default: float) -> tuple[float, ...]:
    """Return each class's threshold, by class number. A key of `given` is a name, or else a number, or `OTHERS`."""
    thresholds = [given.get(OTHERS, default)] * len(names)
    keys = [name_key(name) for name in names]
    for key, threshold in given.items():
        numbers = [number for number, name in enumerate(names) if name == key]
        numbers = numbers or [number for number, known in enumerate(keys) if known == name_key(key)]
        numbers = numbers or [number for number in range(len(names)) if str(number) == key]
        if not numbers and key != OTHERS:
            hint = did_you_mean(key, names) or f" Give a class's name or number, or '{OTHERS}' for the others."
            raise UsageError(f"conf names the class '{key}', which the model lacks.{hint}")
        for number in numbers:
            thresholds[number] = threshold
    return tuple(thresholds)
