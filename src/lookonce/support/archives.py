"""Unpacks a zip file into the cache, once, so that it can stand for a folder."""

import hashlib
import lzma
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from lookonce.support.console import notice
from lookonce.support.documents import MEBIBYTE, DocumentError
from lookonce.support.files import cache_folder, writing

# Photos hardly shrink, and labels and bitmaps far less than this.
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 64 * MEBIBYTE
_BLOCK = 4096  # what even an empty file or folder takes
_LEFT_FREE = 256 * MEBIBYTE
_ESCAPES = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)")


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def unpacked(path: Path) -> Path:
    """Return a folder with a zip file's entries. It is made anew when the file has changed."""
    status, identity = path.stat(), hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    versions = cache_folder().absolute() / "unpacked" / identity
    folder = versions / f"{status.st_size}-{status.st_mtime_ns}"
    if folder.exists():
        return folder
    with writing(versions):
        for earlier in versions.glob("[0-9]*"):
            shutil.rmtree(earlier, ignore_errors=True)
        versions.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=versions) as scratch:
            (content := Path(scratch, "content")).mkdir()
            _unpack(path, content)
            if not folder.exists():  # another process may have been quicker
                content.rename(folder)
    notice(f"{path} is unpacked in {folder}, which you may delete.")
    return folder


def _unpack(path: Path, folder: Path) -> None:
    """`zipfile` checks each CRC, stops at each entry's stated size, and writes a link as a plain file."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            for entry in entries:
                entry.filename = entry.filename.replace("\\", "/")  # as some Windows programs write them
            _check(path, entries, shutil.disk_usage(folder).free)
            for entry in entries:
                _require_free(path, folder, entry)
                archive.extract(entry, folder)
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        ValueError,
    ) as error:
        raise DocumentError(path, f"this is not a whole zip file ({error})", "Download it again.") from error
    except RuntimeError as error:
        raise DocumentError(
            path, "this zip file has a password, or an unusual compression", "Unpack it yourself."
        ) from error


def _require_free(path: Path, folder: Path, entry: zipfile.ZipInfo) -> None:
    """Ask the disk, and not the list of names, since Windows and macOS take `A.jpg` and `a.jpg` for one file."""
    name = Path(entry.filename)
    is_taken = (folder / name).exists() and not entry.is_dir()
    if is_taken or any((folder / part).is_file() for part in (name, *name.parents)):
        cause = f"the entry {entry.filename!r} is there twice, as a file or a folder, or in other letter case"
        raise DocumentError(path, cause, "Rename one of the two, and pack it again.")


def _check(path: Path, entries: list[zipfile.ZipInfo], free: int) -> None:
    for entry in entries:
        if _ESCAPES.search(entry.filename):
            raise DocumentError(path, f"the entry {entry.filename!r} lies outside the archive", "Pack it again.")
    size = sum(entry.file_size + _BLOCK * (1 + entry.filename.count("/")) for entry in entries)
    if size > max(_MOST_EXPANSION * path.stat().st_size, _ALWAYS_ALLOWED):
        cause = f"this would unpack to {size // MEBIBYTE:,} MiB, over {_MOST_EXPANSION} times its size"
        raise DocumentError(path, cause, "If you trust it, unpack it yourself and give the folder.")
    if size > free - _LEFT_FREE:
        cause = f"this needs {size // MEBIBYTE:,} MiB in {cache_folder()}, where {free // MEBIBYTE:,} are free"
        raise DocumentError(path, cause, "Free some space, or set LOOKONCE_CACHE to a folder that has it.")
