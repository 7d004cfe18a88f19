"""Writing files whole, and the folders that lookonce writes to."""

import itertools
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from lookonce.errors import LookonceError, MissingFileError, did_you_mean


def cache_folder() -> Path:
    return Path(os.environ.get("LOOKONCE_CACHE") or user_cache_path("lookonce"))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal to write into an error that names the path."""
    try:
        yield
    except LookonceError:
        raise
    except OSError as error:
        raise LookonceError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose a writable folder."
        ) from error


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def append_text(path: Path, text: str) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(text)


def new_run_folder(project: str | None, name: str | None, exist_ok: bool, *, task: str, mode: str) -> Path:
    """Make `project/name`, or `runs/TASK/MODE`, numbered so that no two runs share a folder."""
    first = Path(project or Path("runs", task)).expanduser() / (name or mode)
    with writing(first):
        first.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = first if number == 1 else first.with_name(f"{first.name}{number}")
            try:
                folder.mkdir(exist_ok=exist_ok)
                break
            except FileExistsError:
                continue
    return folder


def missing(path: Path, what: str) -> MissingFileError:
    """The error for a path that is not there, with the nearest name that is."""
    neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    hint = did_you_mean(path.name, neighbours) or " Check the path."
    start = "" if path.is_absolute() else f" (looked from {Path.cwd()})"
    return MissingFileError(f"The {what} {path} does not exist{start}.{hint}")
