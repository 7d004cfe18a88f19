"""Looking through a dataset's folders. Paths are plain strings here, since there may be a million."""

import os
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Mapping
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
    r"\.(txt|xml|json|ya?ml|md|csv|cache|npy|names|labels|db|ini|zip)$|^(licen[cs]e|readme)", re.IGNORECASE
)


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
            subfolders[:] = sorted(name for name in subfolders if not _is_litter(folder, name))
            paths = (os.path.join(folder, name) for name in subfolders)
            starts += [path for path in paths if os.path.islink(path) and not _leads_up(path)]
    folders = sorted(listings, key=lambda folder: folder.split(os.sep))
    return [f"{folder}{os.sep}{name}" for folder in folders for name in listings[folder]]


def _is_litter(parent: str, name: str) -> bool:
    if name == "runs":
        return not _RUN_FOLDERS.isdisjoint(os.listdir(os.path.join(parent, name)))
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def _leads_up(link: str) -> bool:
    """Whether a link points at a folder that it lies in, by its real path or by the way that it was reached."""
    target = os.path.realpath(link)
    return any(Path(os.path.realpath(parent)).is_relative_to(target) for parent in Path(link).parents)


def images_among(files: list[str], findings: Findings) -> list[str]:
    """Files that are neither images nor a usual companion are mentioned, in case they are images in disguise."""
    images = []
    for file in files:
        name = file.rpartition(os.sep)[2]
        if is_image_name(name):
            images.append(file)
        elif not _COMPANIONS.search(name):
            kind = f"*{suffix}" if (suffix := os.path.splitext(name)[1].lower()) else name
            findings.add("note", f"files named {kind} are not images or labels, and are passed over", file, unit="file")
    return images


def stem_of(path: str) -> str:
    """The name without its suffix. macOS stores accented letters in parts, and other systems whole."""
    return unicodedata.normalize("NFC", path.rpartition(os.sep)[2].rpartition(".")[0])


def is_label_file(path: str, suffix: str, image_stems: Container[str] = ()) -> bool:
    """`test.txt` is a list of images, unless there is a `test.jpg`."""
    stem = stem_of(path)
    return path.lower().endswith(suffix) and (stem in image_stems or not _NOT_LABELS.fullmatch(stem.lower()))


def split_named(name: str) -> str | None:
    """`train`, `val` or `test`, for names such as `Valid` and `train2017`."""
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower() if match else None


def split_among(words: Iterable[str]) -> str | None:
    """The first that names a split. A numbered word counts only failing others: `test1/images/train` is `train`."""
    return next(filter(None, map(split_named, sorted(words, key=lambda word: word[-1:].isdigit()))), None)


def split_of(path: str, root: Path) -> str | None:
    return split_among(path[len(str(root)) :].split(os.sep)[:-1])


def in_split_order(by_split: Mapping[Any, Value]) -> dict[str, Value]:
    return {split: by_split[split] for split in ("train", "val", "test", SINGLE_SPLIT) if split in by_split}


def group_by_split(images: Iterable[str], root: Path, findings: Findings) -> dict[str, list[str]]:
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
    for image in images:
        if image not in listed:
            remedy = "List them if they belong to the data."
            findings.add("warning", "images that no split lists are left out", image, remedy, "image")


def child_named(folder: Path, name: str) -> Path | None:
    """The entry of that name in any letter case."""
    if (folder / name).exists():
        return folder / name
    siblings = sorted(os.listdir(folder)) if folder.is_dir() else []
    return next((folder / sibling for sibling in siblings if sibling.lower() == name.lower()), None)


def natural_order(name: str) -> list[str]:
    """A sorting key under which `class 2` comes before `class 10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
