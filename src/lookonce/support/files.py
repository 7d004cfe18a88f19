"""Writes files atomically, and makes and locks the folders that lookonce writes to."""

import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from lookonce.errors import LookonceError, MissingFileError, did_you_mean

_LOCK_FILE = ".lookonce.lock"


def cache_folder() -> Path:
    """Return the folder for downloads and caches: `LOOKONCE_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("LOOKONCE_CACHE") or user_cache_path("lookonce"))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError inside the block into a LookonceError that names `path`."""
    try:
        yield
    except LookonceError:
        raise
    except OSError as error:
        raise LookonceError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose a writable folder."
        ) from error


@contextmanager
def whole_file(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete.

    With `sync` it is on disk by then, and survives a power cut. That is too slow for thousands of small files.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")  # `path.name` may already be as long as is allowed
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes, *, sync: bool = True) -> None:
    """Write a file atomically, as `whole_file` does."""
    with whole_file(path, sync=sync) as file:
        file.write(content)


def append_text(path: Path, text: str) -> None:
    """Append all of `text`, or leave the file as it was."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        size_before = path.stat().st_size if path.exists() else None
        try:
            with path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError:
            with suppress(OSError):  # the first error is the one to report
                if size_before is None:
                    path.unlink()
                else:
                    os.truncate(path, size_before)
            raise


@contextmanager
def staging_folder(target: Path, needed_bytes: int) -> Iterator[Path]:
    """Make a temporary folder beside `target`, for files that other libraries write.

    Those report a full disk in their own ways, or leave a short file and report nothing. So after any failure, a trial
    write of `needed_bytes` shows whether the disk was the cause.
    """
    with writing(target), tempfile.TemporaryDirectory(prefix=".", suffix=".staging", dir=target.parent) as folder:
        try:
            yield Path(folder)
        except Exception:
            Path(folder, "trial").write_bytes(bytes(needed_bytes))
            raise


@contextmanager
def locked(folder: Path) -> Iterator[Path]:
    """Keep other runs out of `folder`, or raise if one is in it. The system frees the lock of a killed process."""
    from filelock import FileLock, Timeout

    path = folder.absolute() / _LOCK_FILE
    lock = FileLock(path, thread_local=False)  # a stream of results may end in another thread than it began in
    with writing(folder):
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise LookonceError(
                f"Another run is writing to {folder}. Wait until it ends, or give this one another name=."
            ) from None
    try:
        yield folder
    finally:
        with suppress(OSError):  # Windows cannot remove an open file
            path.unlink()
        lock.release()


def new_run_folder(project: str | None, name: str | None, exist_ok: bool, *, task: str, mode: str) -> Path:
    """Make `project/name`, or `runs/TASK/MODE`, numbered so that no two runs share a folder.

    `exist_ok` can lead any other run into it, so write there only while it is `locked`.
    """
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


def parts_of(data: str | os.PathLike[str]) -> list[Path]:
    """Split `a,b` into its paths, unless a file has that whole name."""
    whole = Path(data).expanduser()
    parts = [Path(part.strip()).expanduser() for part in str(data).split(",") if part.strip()]
    return [whole] if os.path.exists(whole) or not parts else parts


def all_exist(data: str | os.PathLike[str]) -> bool:
    return all(map(os.path.exists, parts_of(data)))


def path_from(folder: Path, target: Path) -> str:
    """Write the way from a folder to an absolute path, or that path itself if it is on another drive."""
    return Path(os.path.relpath(target, folder) if target.anchor == folder.anchor else target).as_posix()


def missing(path: Path, what: str) -> MissingFileError:
    """Make the error for a path that does not exist, which suggests the nearest name that does."""
    neighbours = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
    hint = did_you_mean(path.name, neighbours) or " Check the path."
    start = "" if path.is_absolute() else f" (looked from {Path.cwd()})"
    return MissingFileError(f"The {what} {path} does not exist{start}.{hint}")
