"""The errors that a user can cause and fix. Each message names the file, the cause and the remedy."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

from lookonce.addresses import without_secrets


class LookonceError(Exception):
    """The base of every expected error. The command line shows these without a traceback."""

    def __init__(self, *message: object) -> None:
        super().__init__(*(without_secrets(str(part)) for part in message))


class UsageError(LookonceError, ValueError):
    """The call is wrong: an option is unknown, or its value is invalid."""


class MissingFileError(LookonceError, FileNotFoundError):
    """A file or folder does not exist."""


class ModelError(LookonceError):
    """A checkpoint or a model file cannot be used."""


class DataError(LookonceError):
    """An image, a label or a dataset cannot be read correctly."""

    results: Sequence[Any] = ()  # if this ended a call that returns a list: the results before the error


class TrainingError(LookonceError):
    """A training run cannot continue."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known word nearest to `word`, or an empty string if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
