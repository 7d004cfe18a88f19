"""Reading YOLO datasets: their splits, their class names, and the label file of each image."""

import filecmp
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.yolo.polygon_check import ROWS_TO_CHECK, check_polygons
from lookonce.datasets.formats.yolo.rows import parse_rows
from lookonce.datasets.formats.yolo.writer import UNREVIEWED_LIST, hash_of, split_folder, write_dataset
from lookonce.datasets.layout import Entry, Label, Layout, SplitContent
from lookonce.datasets.parsing.data_yaml import DataYaml
from lookonce.datasets.parsing.folders import (
    DatasetFolder,
    files_under,
    group_by_split,
    in_split_order,
    is_label_file,
    label_folder,
    mention_unlisted,
    split_named,
    stem_of,
)
from lookonce.datasets.parsing.locations import Locator
from lookonce.datasets.parsing.per_image import PairedFormat
from lookonce.datasets.parsing.writable import Contents, WritableFormat
from lookonce.media.images import is_image_name
from lookonce.support.documents import DocumentError, read_text

_NAME_LISTS = ("classes.txt", "_classes.txt", "obj.names", "classes.names", "_darknet.labels")
_FIRST_ROW = re.compile(r"\s*[\d.]+([ \t]+-?[\d.]+){4}")


class Yolo(PairedFormat, WritableFormat):
    """The YOLO format. Its classes are numbered, so a split is read only when it is needed."""

    name = "YOLO"
    suffix = ".txt"
    in_fractions = True
    is_default = True
    key = "yolo"
    holds = frozenset({"polygons", "keypoints", "skeleton", "class order", "grey"})
    has_one_shape = True

    def image_folder(self, split: str) -> str:
        return f"images/{split_folder(split)}"

    def write(self, contents: Contents) -> None:
        write_dataset(contents)

    def recognises(self, text: str) -> bool:
        return _FIRST_ROW.match(text) is not None

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout:
        splits = _listed_splits(folder, findings) or group_by_split(folder.images, folder.root, findings)
        reader = _SplitReader(list(splits), splits.__getitem__, folder.task, findings)
        return Layout(self.name, _listed_names(folder.files, findings), reader.by_split(), self.in_fractions)

    def open_yaml(self, data_yaml: DataYaml, nearby_files: list[str], findings: Findings) -> Layout:
        keypoints = data_yaml.keypoints
        keypoint_shape = (keypoints.count, keypoints.dimensions) if keypoints else None
        splits = list(data_yaml.locations)
        reader = _SplitReader(splits, data_yaml.images, data_yaml.task, findings, keypoint_shape, data_yaml.names)
        return Layout(
            self.name,
            data_yaml.names,
            reader.by_split(),
            self.in_fractions,
            keypoints=keypoints,
            stated_classes=data_yaml.class_count,
        )


def _listed_splits(folder: DatasetFolder, findings: Findings) -> dict[str, list[str]]:
    """Read the splits in lists such as `train.txt`, which Darknet and CVAT put beside the images' folder."""
    splits: dict[str, list[str]] = {}
    for file in folder.files:
        if not file.lower().endswith(".txt") or stem_of(file) in folder.image_stems:
            continue
        if (split := split_named(stem_of(file))) and _lists_images(file):
            locator = Locator(Path(file), str(folder.root), roboflow=False)
            listed = locator.listed_images(Path(file), findings.about(split))
            splits[split] = list(dict.fromkeys([*splits.get(split, []), *listed]))
    if splits:
        mention_unlisted(folder.images, {image for members in splits.values() for image in members}, findings)
    return in_split_order(splits)


def _lists_images(file: str) -> bool:
    first_line = read_text(file).strip().partition("\n")[0].strip()
    return is_image_name(os.path.basename(first_line))


def _name_list(file: str) -> list[str]:
    return [line.strip() for line in read_text(file).strip().splitlines()]


def _listed_names(files: list[str], findings: Findings) -> list[str] | None:
    """Read the class names in `classes.txt` or the like. Tools leave one in each folder, and they must agree."""
    lists = {file: _name_list(file) for file in files if os.path.basename(file).lower() in _NAME_LISTS}
    longest = max(lists.values(), key=len, default=[])
    if any(names != longest[: len(names)] for names in lists.values()):
        for file in lists:
            remedy = "Write a data.yaml whose `names` says what each class number means."
            findings.add("error", "the lists of class names disagree", file, remedy, "file")
    return longest or None


@dataclass
class _SplitReader:
    """Reads the splits of one dataset."""

    splits: list[str]
    images_of: Callable[[str], list[str]]
    task: str
    findings: Findings
    keypoint_shape: tuple[int, int] | None = None
    names: list[str] | None = None  # as a data.yaml gives them

    def by_split(self) -> dict[str, Callable[[], SplitContent]]:
        return {split: partial(self._read, split) for split in self.splits}

    def _read(self, split: str) -> SplitContent:
        images = self.images_of(split)
        folders = _label_folders(images)
        for image_folder in dict.fromkeys(map(os.path.dirname, images)):
            folders[image_folder].mention_conflicts(self.names, self.findings.about(split))
        entries = self._entries(images, folders, self.findings.about(split))
        strays = [file for folder in folders.values() for file in folder.strays]
        return SplitContent(self._checked(entries, split), len(images), strays, list(self._classes_in(strays)))

    def _entries(self, images: list[str], folders: dict[str, "_LabelFolder"], findings: Findings) -> Iterator[Entry]:
        for image in images:
            folder = folders[os.path.dirname(image)]
            stem = stem_of(image)
            if (file := folder.files.get(stem)) is None:
                yield Entry(image, None, f"{folder.path}{os.sep}{stem}.txt")
                continue
            try:
                labels = parse_rows(text := read_text(file), file, self.keypoint_shape, findings)
            except DocumentError as error:
                findings.unreadable(error)
                continue
            yield Entry(image, labels, file, unreviewed=folder.is_unreviewed(stem, text))

    def _checked(self, entries: Iterable[Entry], split: str) -> Iterator[Entry]:
        """Yield the entries, and then check that what was read as polygons is polygons."""
        first_rows: list[Label] = []
        for entry in entries:
            first_rows += (entry.labels or [])[: ROWS_TO_CHECK - len(first_rows)]
            yield entry
        check_polygons(first_rows, self._rows_outside(split), self.task, self.findings.about(split))

    def _rows_outside(self, split: str) -> Iterator[Label]:
        """Yield the first rows of each other split. Their errors are reported only when they are read themselves."""
        for other in self.splits:
            if other == split:
                continue
            with suppress(DocumentError, OSError):
                images = self.images_of(other)
                entries = self._entries(images, _label_folders(images), Findings())
                yield from islice((label for entry in entries for label in entry.labels or []), ROWS_TO_CHECK)

    def _classes_in(self, files: list[str]) -> Iterator[tuple[int, str]]:
        """Yield the class and the place of each row."""
        for file in files:
            with suppress(DocumentError):  # these files are left out, so they cannot stop a run
                for label in parse_rows(read_text(file), file, self.keypoint_shape, Findings()):
                    yield int(label.category), label.place


def _label_folders(images: list[str]) -> dict[str, "_LabelFolder"]:
    """List the label files for each folder of images."""
    folders = list(dict.fromkeys(map(os.path.dirname, images)))
    # The folders above the images too, up to the split's own, since labels that lost their subfolder lie there.
    above = {str(parent) for folder in folders for parent in Path(folder).parents if _is_split_in_images(parent)}
    return {folder: _LabelFolder(Path(folder)) for folder in [*folders, *sorted(above - set(folders))]}


class _LabelFolder:
    """The label files for one folder of images."""

    def __init__(self, images: Path) -> None:
        # The images that are there, and not those of the split, since a list may name only some of a folder.
        self._stems = {stem_of(name) for name in os.listdir(images) if is_image_name(name)}
        mirror = label_folder(images, "labels")
        other = label_folder(images, "annotations")
        if other and not (mirror and mirror.is_dir()) and not self._stems.isdisjoint(_text_files(other)):
            mirror = None if self._stems & _text_files(images).keys() else other
        self.path = mirror or images
        self._beside = _text_files(images)
        self._mirrored = _text_files(mirror) if mirror else {}
        self.files = self._beside | self._mirrored
        strays = [file for stem, file in self.files.items() if stem not in self._stems]
        if mirror and mirror.is_dir() and mirror.parent != images:
            orphans = [path for path in mirror.iterdir() if path.is_dir() and not (images / path.name).exists()]
            strays += [file for path in sorted(orphans) if path.name[0] != "." for file in files_under(path)]
        self.strays = [file for file in strays if is_label_file(file, ".txt")]
        rows = read_text(listing).splitlines() if (listing := self.path / UNREVIEWED_LIST).exists() else []
        self._unreviewed = {stem_of(name): digest for digest, _, name in (row.partition("  ") for row in rows)}

    def is_unreviewed(self, stem: str, text: str) -> bool:
        """Say whether a label file is still as a model wrote it."""
        return stem in self._unreviewed and self._unreviewed[stem] == hash_of(text.replace("\r\n", "\n"))

    def mention_conflicts(self, names: list[str] | None, findings: Findings) -> None:
        """Report images with two different label files, and a `classes.txt` that contradicts `names`."""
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
    """Return whether a folder is like `images/train` or `train/images`."""
    names = [folder.name, folder.parent.name]
    return "images" in map(str.lower, names) and any(map(split_named, names))


def _text_files(folder: Path) -> dict[str, str]:
    """Return a folder's visible text files by their stems."""
    names = sorted(os.listdir(folder)) if folder.is_dir() else []
    return {
        stem_of(name): f"{folder}{os.sep}{name}" for name in names if name.lower().endswith(".txt") and name[0] != "."
    }
