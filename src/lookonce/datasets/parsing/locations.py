"""Finding what a `data.yaml` points at, also when its paths were written on another machine."""

import os
import re
from difflib import get_close_matches
from pathlib import Path, PurePath

from lookonce.datasets.findings import Findings
from lookonce.datasets.parsing.folders import child_named, split_named
from lookonce.support.documents import read_text

_DRIVE = re.compile(r"[A-Za-z]:/")


class Locator:
    """Resolves the paths in a data.yaml or a list of images. `root` is the YAML's `path`."""

    def __init__(self, yaml: Path, root: str, *, roboflow: bool) -> None:
        self._yaml = yaml
        self._folder = yaml.parent
        self._root = root
        # Roboflow's `../train` means beside the file, even where another export has left a `train` one folder up.
        self._roboflow = roboflow

    def split_location(self, written: str, key: str, findings: Findings) -> Path | None:
        """Return a split's folder or list. If only a similar name exists, report an error and return that path."""
        parts = self._parts(written)
        own = self._first_kept_part(parts, len(PurePath(written).parts), key)
        remainders = [parts[start:] for start in range(1, own + 1) if parts[start] != ".."]
        is_roboflow_path = self._roboflow and parts[:1] == ("..",)
        candidates = [*remainders, parts] if is_roboflow_path else [parts, *remainders]
        for candidate in candidates:
            if (found := _existing(self._folder, candidate)) is not None:
                if candidate is not parts:
                    findings.add("note", f"{PurePath(*parts)} is taken to be {found}, beside {self._yaml.name}")
                return found

        respellings = (_respelt(self._folder, candidate) for candidate in [*reversed(remainders), parts])
        near = next(filter(None, respellings), None)
        remedy = "Correct the path; a relative one starts from that file's folder."
        if near is not None:
            suggested = Path(os.path.relpath(near, self._folder)).as_posix()
            condition = ", without `path`" if self._root else ""
            remedy = f"Did you mean {suggested}? Then write `{key}: {suggested}`{condition}."
        findings.add("error", f"`{key}: {written}` does not exist", self._yaml, remedy)
        return near

    def listed_images(self, listing: Path, findings: Findings) -> list[str]:
        """Return the images that a text file lists, and report those that do not exist."""
        lines = enumerate(map(str.strip, read_text(listing).splitlines()), start=1)
        found = (self._listed_image(line, listing, number, findings) for number, line in lines if line)
        return [image for image in found if image]

    def _listed_image(self, written: str, listing: Path, line: int, findings: Findings) -> str | None:
        written = written.replace("\\", "/")
        bases = [listing.parent]
        if not written.startswith("./"):
            bases += [self._folder / self._root, self._folder]
        for base in bases:
            if os.path.isfile(path := os.path.join(base, written)):
                return os.path.normpath(path)
        parts = PurePath(written).parts
        own = self._first_kept_part(parts[:-1], len(parts) - 1, "") if len(parts) > 1 else 0
        # A list names each file, so `images/photo.jpg` is specific enough unless a split's folder came before it.
        last = own if split_named(parts[own]) else max(len(parts) - 2, 0)
        for start in range(last + 1):
            if (found := _existing(self._folder, parts[start:])) is not None and found.is_file():
                findings.add("note", f"paths in {listing.name} are taken to be under {self._folder}")
                return str(found)
        place = f"{listing}:{line}: {written}"
        findings.add("error", "listed images do not exist", place, "Correct or remove these lines.", "line")
        return None

    def _parts(self, written: str) -> tuple[str, ...]:
        """Split a path as this system does. On Windows `C:/` is then one part, and a root; `C:` would not be."""
        root = "" if _DRIVE.match(written) or written.startswith("~") else self._root
        return PurePath(os.path.expanduser(root), os.path.expanduser(written)).parts

    def _first_kept_part(self, parts: tuple[str, ...], written_parts: int, key: str) -> int:
        """Return the index of the first part that may not be dropped, as it tells this split from the others."""
        first = max(len(parts) - written_parts, 0)
        last = max(len(parts) - 1, 0)
        for index in range(max(first, last - 2), len(parts)):
            if split_named(parts[index]) and split_named(parts[index]) == split_named(key):
                return index
        if last > first and parts[last].lower() == "images" and parts[last - 1] not in (self._folder.name, ".."):
            return last - 1
        return last


def _existing(folder: Path, parts: tuple[str, ...]) -> Path | None:
    """Return the path of `parts` under `folder` if it exists, with `images` in any letter case."""
    for part in parts:
        in_other_case = child_named(folder, part) if part.lower() == "images" else None
        folder = in_other_case or folder / part
    return Path(os.path.normpath(folder)) if os.path.exists(os.path.normpath(folder)) else None


def _respelt(folder: Path, parts: tuple[str, ...]) -> Path | None:
    """Return the path that exists if one part is respelt. `test` is never a spelling of `train`."""
    for index, part in enumerate(parts):
        parent = _existing(folder, parts[:index])
        if parent is None or not parent.is_dir():
            return None
        if _existing(parent, (part,)) is None:
            split = split_named(part)
            siblings = sorted(os.listdir(parent))
            same_split = [name for name in siblings if split and split_named(name) == split]
            others = [name for name in siblings if not (split and split_named(name))]
            spellings = same_split or get_close_matches(part, others, cutoff=0.7)
            paths = (_existing(parent, (name, *parts[index + 1 :])) for name in spellings)
            return next(filter(None, paths), None)
    return None
