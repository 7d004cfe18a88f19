"""Listing a dataset's folders, and telling splits by their names. Paths are strings, as there may be a million."""

import os
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from lookonce.datasets.findings import Findings
from lookonce.media.images import is_image_name

Value = TypeVar("Value")

SINGLE_SPLIT = "all"
_SPLIT_NAME = re.compile(
    r"(?:obj_)?(train|val|test)(?:ing|id|idate|idation)?(?:[ _-]?(?:\d+|set|data|images?|labels?))?", re.IGNORECASE
)
_RUN_FOLDERS = {"detect", "segment", "pose", "obb", "classify"}
_NOT_LABELS = re.compile(
    r"(_?classes|labels|predefined_classes|readme|licen[cs]e|notes|requirements|train|val|valid|trainval|test)(\..*)?"
)
_COMPANIONS = re.compile(
    r"\.(txt|xml|json|ya?ml|md|csv|cache|npy|names|labels|db|ini|zip|sha256)$|^(licen[cs]e|readme)", re.IGNORECASE
)


@dataclass
class DatasetFolder:
    """A dataset's folder, listed once for all the formats that look at it."""

    root: Path
    files: list[str]  # at any depth
    images: list[str]  # those of the files that are images
    task: str  # what the labels are wanted for
    _label_files: dict[str, list[str]] = field(default_factory=dict, init=False)
    _paired_files: dict[str, list[str]] = field(default_factory=dict, init=False)

    @cached_property
    def image_stems(self) -> set[str]:
        return set(map(stem_of, self.images))

    def label_files(self, suffix: str) -> list[str]:
        """Return the files of a suffix, apart from READMEs and lists of classes or images."""
        if suffix not in self._label_files:
            self._label_files[suffix] = [file for file in self.files if is_label_file(file, suffix, self.image_stems)]
        return self._label_files[suffix]

    def paired_files(self, suffix: str) -> list[str]:
        """Return the label files of a suffix that have the name of an image."""
        if suffix not in self._paired_files:
            files = self.label_files(suffix)
            self._paired_files[suffix] = [file for file in files if stem_of(file) in self.image_stems]
        return self._paired_files[suffix]

    def label_counts(self, suffix: str) -> tuple[int, int]:
        """Return the number of paired files of a suffix, and that of all its label files."""
        return len(self.paired_files(suffix)), len(self.label_files(suffix))


def files_under(root: str | Path) -> list[str]:
    """List every file in a fixed order, apart from hidden ones, archivers' leftovers and the output of runs.

    Links to folders are followed last, and never to a folder that the same split already has.
    """
    listings: dict[str, list[str]] = {}
    seen: set[tuple[str | None, str]] = set()
    starts = deque([os.fspath(root)])
    while starts:
        for folder, subfolders, names in os.walk(starts.popleft()):
            identity = (split_of(folder + os.sep, Path(root)), os.path.realpath(folder))
            if identity in seen:
                subfolders.clear()
                continue
            seen.add(identity)
            listings[folder] = sorted(name for name in names if not name.startswith("."))
            subfolders[:] = sorted(name for name in subfolders if not _is_ignored_folder(folder, name))
            paths = (os.path.join(folder, name) for name in subfolders)
            starts += [path for path in paths if os.path.islink(path) and not _links_to_ancestor(path)]
    folders = sorted(listings, key=lambda folder: folder.split(os.sep))
    return [f"{folder}{os.sep}{name}" for folder in folders for name in listings[folder]]


def _is_ignored_folder(parent: str, name: str) -> bool:
    if name == "runs":
        return not _RUN_FOLDERS.isdisjoint(os.listdir(os.path.join(parent, name)))
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _links_to_ancestor(link: str) -> bool:
    """Return whether a link points at a folder that it lies in, by its real path or by the way it was reached."""
    target = os.path.realpath(link)
    return any(Path(os.path.realpath(parent)).is_relative_to(target) for parent in Path(link).parents)


def images_among(files: list[str], label_suffixes: tuple[str, ...], findings: Findings) -> list[str]:
    """Return the images among the files, and note files of unknown kinds in case they are misnamed images."""
    images = []
    for file in files:
        name = file.rpartition(os.sep)[2]
        if is_image_name(name):
            images.append(file)
        elif not _COMPANIONS.search(name) and not name.lower().endswith(label_suffixes):
            kind = f"*{suffix}" if (suffix := os.path.splitext(name)[1].lower()) else name
            findings.add("note", f"files named {kind} are not images or labels, and are passed over", file, unit="file")
    return images


def stem_of(path: str) -> str:
    """Return a file's name without its suffix. Accented letters, which macOS stores in parts, are composed."""
    return unicodedata.normalize("NFC", path.rpartition(os.sep)[2].rpartition(".")[0])


def is_label_file(path: str, suffix: str, image_stems: Container[str] = ()) -> bool:
    """Return whether a file may hold labels. `test.txt` is a list of images, unless there is a `test.jpg`."""
    if not path.lower().endswith(suffix):
        return False
    stem = stem_of(path)
    return stem in image_stems or not _NOT_LABELS.fullmatch(stem.lower())


def split_named(name: str) -> str | None:
    """Return `train`, `val` or `test` for a name such as `Valid` or `train2017`, and None for other names."""
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower() if match else None


def split_among(words: Iterable[str]) -> str | None:
    """Return the first split that the words name. Numbered words come last: `test1/images/train` is `train`."""
    numbered_last = sorted(words, key=lambda word: word[-1:].isdigit())
    return next(filter(None, map(split_named, numbered_last)), None)


def split_of(path: str, root: Path) -> str | None:
    """Return the split that a file's folders under `root` name."""
    return split_among(path[len(str(root)) :].split(os.sep)[:-1])


def in_split_order(by_split: Mapping[Any, Value]) -> dict[str, Value]:
    """Return the items in the order train, val, test."""
    return {split: by_split[split] for split in ("train", "val", "test", SINGLE_SPLIT) if split in by_split}


def group_by_split(images: Iterable[str], root: Path, findings: Findings) -> dict[str, list[str]]:
    """Group images by the split that their folders name. If none does, they form one split."""
    groups: dict[str | None, list[str]] = defaultdict(list)
    for image in images:
        groups[split_of(image, root)].append(image)
    if set(groups) <= {None}:
        return {SINGLE_SPLIT: groups[None]}
    for image in groups.pop(None, []):
        remedy = "Move them into a split's folder if they belong to the data."
        findings.add("warning", "images outside the train, val and test folders are left out", image, remedy, "image")
    return in_split_order(groups)


def mention_unlisted(images: Iterable[str], listed: Container[str], findings: Findings) -> None:
    """Warn of the images that are not listed."""
    for image in images:
        if image not in listed:
            remedy = "List them if they belong to the data."
            findings.add("warning", "images that no split lists are left out", image, remedy, "image")


def child_named(folder: Path, name: str) -> Path | None:
    """Return a folder's entry of that name in any letter case, if it has one."""
    if (folder / name).exists():
        return folder / name
    siblings = sorted(os.listdir(folder)) if folder.is_dir() else []
    return next((folder / sibling for sibling in siblings if sibling.lower() == name.lower()), None)


def label_folder(images: Path, name: str) -> Path | None:
    """Return the folder with its last `images` changed to `name`, each in any letter case."""
    parts = images.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in ("images", "jpegimages"):
            parent = Path(*parts[:index])
            return (child_named(parent, name) or parent / name).joinpath(*parts[index + 1 :])
    return child_named(images, name) if images.is_dir() else None


def natural_order(name: str) -> list[str]:
    """Return a sort key under which `class 2` comes before `class 10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
