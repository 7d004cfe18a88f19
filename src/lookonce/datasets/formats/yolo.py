"""YOLO: a text file for each image, in a `labels` folder that mirrors `images`, or beside the image."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.folders import child_named, files_under, group_by_split, is_label_file, stem_of
from lookonce.datasets.formats.yolo_rows import parse_rows
from lookonce.datasets.layout import Entry, Layout, SplitContent
from lookonce.media.images import is_image_name
from lookonce.support.documents import DocumentError, read_text

_NAME_LISTS = ("classes.txt", "_classes.txt", "obj.names", "classes.names", "_darknet.labels")


def open_folder(root: Path, files: list[str], images: list[str], findings: Findings) -> Layout:
    groups = group_by_split(images, root, findings)
    splits = {name: partial(read_split, group, None, findings.about(name)) for name, group in groups.items()}
    return Layout("YOLO", listed_names(files, findings), dict(splits), in_fractions=True)


def listed_names(files: list[str], findings: Findings) -> list[str] | None:
    """From `classes.txt` or the like. Labelling tools leave one in each folder, and they must agree."""
    lists = {
        file: [line.strip() for line in read_text(file).strip().splitlines()]
        for file in files
        if os.path.basename(file).lower() in _NAME_LISTS
    }
    longest = max(lists.values(), key=len, default=[])
    if any(names != longest[: len(names)] for names in lists.values()):
        for file in lists:
            remedy = "Write a data.yaml whose `names` says what each class number means."
            findings.add("fault", "the lists of class names disagree", file, remedy, "file")
    return longest or None


def read_split(images: list[str], keypoint_shape: tuple[int, int] | None, findings: Findings) -> SplitContent:
    folders = {folder: _LabelFolder(Path(folder)) for folder in dict.fromkeys(map(os.path.dirname, images))}

    def entries() -> Iterator[Entry]:
        for image in images:
            folder, stem = folders[os.path.dirname(image)], stem_of(image)
            if (file := folder.files.get(stem)) is None:
                yield Entry(image, None, f"{folder.path}{os.sep}{stem}.txt")
                continue
            try:
                yield Entry(image, parse_rows(read_text(file), file, keypoint_shape, findings), file)
            except DocumentError as error:
                findings.unreadable(error)

    strays = [file for folder in folders.values() for file in folder.strays]
    # Labels in a subfolder that mirrors no folder of images would otherwise go unnoticed.
    mirrored = {str(folder.path) for folder in folders.values()}
    for folder in folders.values():
        for subfolder in folder.unmirrored:
            strays += [
                f for f in files_under(subfolder) if is_label_file(f, ".txt") and os.path.dirname(f) not in mirrored
            ]
    return SplitContent(entries(), len(images), strays, list(_classes_in(strays, keypoint_shape)))


def _classes_in(files: list[str], keypoint_shape: tuple[int, int] | None) -> Iterator[tuple[int, str]]:
    for file in files:
        with suppress(DocumentError):  # these files are left out, so they cannot stop a run
            for label in parse_rows(read_text(file), file, keypoint_shape, Findings()):
                yield int(label.category), label.place


class _LabelFolder:
    """The label files for one folder of images."""

    def __init__(self, images: Path) -> None:
        neighbours = os.listdir(images) if images.is_dir() else []
        stems = {stem_of(name) for name in neighbours if is_image_name(name)}
        mirror = _mirror(images)
        self.path = mirror or images
        self.files = _text_files(images) | (_text_files(mirror) if mirror else {})
        # By the images that are there, not by those of the split, since a list may name only some of a folder.
        self.strays = [file for stem, file in self.files.items() if stem not in stems and is_label_file(file, ".txt")]
        subfolders = [entry for entry in os.scandir(mirror) if entry.is_dir()] if mirror and mirror.is_dir() else []
        self.unmirrored = [
            entry.path for entry in subfolders if entry.name[0] != "." and not (images / entry.name).exists()
        ]


def _mirror(images: Path) -> Path | None:
    """The folder with its last `images` changed to `labels`, each in any letter case."""
    parts = images.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in ("images", "jpegimages"):
            parent = Path(*parts[:index])
            return (child_named(parent, "labels") or parent / "labels").joinpath(*parts[index + 1 :])
    return child_named(images, "labels") if images.is_dir() else None


def _text_files(folder: Path) -> dict[str, str]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return {
        stem_of(name): f"{folder}{os.sep}{name}" for name in names if name.lower().endswith(".txt") and name[0] != "."
    }
