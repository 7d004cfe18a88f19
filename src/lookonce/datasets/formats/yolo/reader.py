"""YOLO: a text file for each image, in a `labels` folder that mirrors `images`, or beside the image."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.yolo.polygon_check import ROWS_TO_JUDGE, check_outlines
from lookonce.datasets.formats.yolo.rows import parse_rows
from lookonce.datasets.layout import Entry, Label, Layout, SplitContent
from lookonce.datasets.parsing.folders import (
    child_named,
    files_under,
    group_by_split,
    in_split_order,
    is_label_file,
    mention_unlisted,
    split_named,
    stem_of,
)
from lookonce.datasets.parsing.locations import Locator
from lookonce.media.images import is_image_name
from lookonce.support.documents import DocumentError, read_text

_NAME_LISTS = ("classes.txt", "_classes.txt", "obj.names", "classes.names", "_darknet.labels")


def open_folder(root: Path, files: list[str], images: list[str], findings: Findings) -> Layout:
    groups = _listed_splits(root, files, images, findings) or group_by_split(images, root, findings)
    splits = {name: partial(read_split, group, None, findings.about(name)) for name, group in groups.items()}
    return Layout("YOLO", listed_names(files, findings), dict(splits), in_fractions=True)


def _listed_splits(root: Path, files: list[str], images: list[str], findings: Findings) -> dict[str, list[str]]:
    """Darknet and CVAT put `train.txt` and `valid.txt` beside the images' folder."""
    stems = set(map(stem_of, images))
    groups: dict[str, list[str]] = {}
    for file in files:
        split = split_named(stem_of(file)) if file.lower().endswith(".txt") and stem_of(file) not in stems else None
        if split and is_image_name(os.path.basename(read_text(file).strip().partition("\n")[0].strip())):
            locator = Locator(Path(file), str(root), roboflow=False)
            listed = locator.listed_images(Path(file), findings.about(split))
            groups[split] = list(dict.fromkeys([*groups.get(split, []), *listed]))
    if groups:
        mention_unlisted(images, {image for members in groups.values() for image in members}, findings)
    return in_split_order(groups)


def _name_list(file: str) -> list[str]:
    return [line.strip() for line in read_text(file).strip().splitlines()]


def listed_names(files: list[str], findings: Findings) -> list[str] | None:
    """From `classes.txt` or the like. Labelling tools leave one in each folder, and they must agree."""
    lists = {file: _name_list(file) for file in files if os.path.basename(file).lower() in _NAME_LISTS}
    longest = max(lists.values(), key=len, default=[])
    if any(names != longest[: len(names)] for names in lists.values()):
        for file in lists:
            remedy = "Write a data.yaml whose `names` says what each class number means."
            findings.add("error", "the lists of class names disagree", file, remedy, "file")
    return longest or None


def read_split(
    images: list[str], keypoint_shape: tuple[int, int] | None, findings: Findings, names: list[str] | None = None
) -> SplitContent:
    homes = list(dict.fromkeys(map(os.path.dirname, images)))
    # The folders above the images too, up to the split's own, since labels that lost their subfolder lie there.
    above = {str(parent) for home in homes for parent in Path(home).parents if _is_split_in_images(parent)}
    folders = {folder: _LabelFolder(Path(folder)) for folder in [*homes, *sorted(above - set(homes))]}
    for home in homes:
        folders[home].mention_conflicts(names, findings)

    def entries() -> Iterator[Entry]:
        first_rows: list[Label] = []
        for image in images:
            folder, stem = folders[os.path.dirname(image)], stem_of(image)
            if (file := folder.files.get(stem)) is None:
                yield Entry(image, None, f"{folder.path}{os.sep}{stem}.txt")
                continue
            try:
                labels = parse_rows(read_text(file), file, keypoint_shape, findings)
            except DocumentError as error:
                findings.unreadable(error)
                continue
            first_rows += labels[: ROWS_TO_JUDGE - len(first_rows)]
            yield Entry(image, labels, file)
        check_outlines(first_rows, findings)

    strays = [file for folder in folders.values() for file in folder.strays]
    return SplitContent(entries(), len(images), strays, list(_classes_in(strays, keypoint_shape)))


def _classes_in(files: list[str], keypoint_shape: tuple[int, int] | None) -> Iterator[tuple[int, str]]:
    for file in files:
        with suppress(DocumentError):  # these files are left out, so they cannot stop a run
            for label in parse_rows(read_text(file), file, keypoint_shape, Findings()):
                yield int(label.category), label.place


class _LabelFolder:
    """The label files for one folder of images."""

    def __init__(self, images: Path) -> None:
        # The images that are there, and not those of the split, since a list may name only some of a folder.
        self._stems = {stem_of(name) for name in os.listdir(images) if is_image_name(name)}
        mirror = label_folder(images, "labels")
        self.path = mirror or images
        self._beside, self._mirrored = _text_files(images), _text_files(mirror) if mirror else {}
        self.files = self._beside | self._mirrored
        strays = [file for stem, file in self.files.items() if stem not in self._stems]
        if mirror and mirror.is_dir() and mirror.parent != images:
            orphans = [path for path in mirror.iterdir() if path.is_dir() and not (images / path.name).exists()]
            strays += [file for path in sorted(orphans) if path.name[0] != "." for file in files_under(path)]
        self.strays = [file for file in strays if is_label_file(file, ".txt")]

    def mention_conflicts(self, names: list[str] | None, findings: Findings) -> None:
        for stem in sorted(self._beside.keys() & self._mirrored.keys() & self._stems):
            if not filecmp.cmp(self._beside[stem], self._mirrored[stem], shallow=False):
                cause = "a label file beside its image differs from the one in the labels folder"
                findings.add("error", cause, self._beside[stem], "Keep one of the two.", "file")
        if names and (file := self.files.get("classes")):
            with suppress(DocumentError):
                if (listed := _name_list(file)) != names and sorted(listed) == sorted(names):
                    remedy = "If the labels were made with that file, give `names` its order."
                    findings.add("warning", "classes.txt orders the classes otherwise than `names`", file, remedy)


def _is_split_in_images(folder: Path) -> bool:
    names = [folder.name, folder.parent.name]
    return "images" in map(str.lower, names) and any(map(split_named, names))


def label_folder(images: Path, name: str) -> Path | None:
    """Return the folder with its last `images` changed to `name`, each in any letter case."""
    parts = images.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in ("images", "jpegimages"):
            parent = Path(*parts[:index])
            return (child_named(parent, name) or parent / name).joinpath(*parts[index + 1 :])
    return child_named(images, name) if images.is_dir() else None


def _text_files(folder: Path) -> dict[str, str]:
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return {
        stem_of(name): f"{folder}{os.sep}{name}" for name in names if name.lower().endswith(".txt") and name[0] != "."
    }
