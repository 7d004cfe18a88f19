"""The errors that a user can cause and mend. Each message names the file, the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from lookonce.addresses import without_secrets


class LookonceError(Exception):
    """The base of every expected error. The command line shows these without a traceback."""

    def __init__(self, *message: object) -> None:
        super().__init__(*(without_secrets(str(part)) for part in message))


class UsageError(LookonceError, ValueError):
    """The call itself is wrong: an unknown option, or a value that it cannot take."""


class MissingFileError(LookonceError, FileNotFoundError):
    """A file or folder that was named is not there."""


class ModelError(LookonceError):
    """A checkpoint or a model file cannot be used."""


class DataError(LookonceError):
    """An image, a label or a dataset cannot be read rightly."""

    results: Sequence[Any] = ()  # where a call that returns a list raised this: the results before it


class TrainingError(LookonceError):
    """A run cannot go on."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known word, with a leading space, or nothing."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
