"""Finding files by a pattern, and putting them in order."""

import glob
import os
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

_NUMBER = re.compile(r"(\d{10}\.\d+|\d+)")  # a Unix time keeps its fraction; in other names a dot only separates


def natural_order(path: str) -> tuple[list[list[str | Decimal]], str]:
    """Return a sort key that compares the numbers in a path by value, so that `2.jpg` comes before `10.jpg`."""
    return [_text_and_numbers(name) for name in path.split(os.sep)], path


def _text_and_numbers(name: str) -> list[str | Decimal]:
    return [Decimal(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(name))]


def matching_files(pattern: Path) -> list[str]:
    """List the absolute paths of the files that match, each once even if several links lead to its folder."""
    files: dict[tuple[str, str], str] = {}
    for match in _matches(pattern):
        path = os.path.abspath(match)
        folder, name = os.path.split(path)
        real_folder = os.path.realpath(folder)
        is_new = (real_folder, name) not in files
        if not os.path.isdir(path) and (is_new or real_folder == folder):  # a path without links is preferred
            files[real_folder, name] = path
    return list(files.values())


def _matches(pattern: Path) -> Iterator[str]:
    """Yield what a recursive `glob` would, without following links that loop."""
    if "**" not in pattern.parts:
        yield from sorted(glob.glob(str(pattern)))
        return
    split = pattern.parts.index("**")
    before, after = pattern.parts[:split], pattern.parts[split + 1 :] or ("*",)
    for root in sorted(glob.glob(str(Path(*before)))):
        for folder in _folders_under(root):
            yield from _matches(Path(glob.escape(folder), *after))


def _folders_under(root: str) -> Iterator[str]:
    """Yield `root` and the folders below it that are not hidden, each once. Links to its parents are skipped."""
    seen = set()
    real_root = Path(root).resolve()
    for folder, subfolders, _ in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or real in real_root.parents:
            subfolders.clear()
            continue
        seen.add(real)
        yield folder
        visible = [name for name in subfolders if not name.startswith(".")]
        subfolders[:] = sorted(visible, key=lambda name: (os.path.islink(os.path.join(folder, name)), name))
