"""Class folders: `train/CLASS/photo.jpg`, or `CLASS/photo.jpg`. The label is the whole image's."""

import os
import re
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Entry, Label, Layout, already_read
from lookonce.datasets.parsing.folders import SINGLE_SPLIT, DatasetFolder, group_by_split, split_named
from lookonce.datasets.parsing.format import DatasetFormat
from lookonce.support.documents import DocumentError

# The folders in which detection and segmentation datasets keep their photos and masks.
_STRUCTURE = re.compile(r"(jpeg)?images|imgs?|image_\d|segmentation(class|object).*|annotations|ground[ _-]?truths?")


class ClassFolders(DatasetFormat):
    name = "class folders"
    takes_data_yaml = False

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout | None:
        """Open the folder if its images lie in the folders of several classes."""
        images = folder.images
        root = Path(os.path.commonpath([os.path.dirname(image) for image in images]))
        folders = {image: Path(image).relative_to(root).parts[:-1] for image in images}
        # A `train` that holds images itself, beside `car` and `bus`, is a class.
        has_splits = any(len(parts) > 1 and split_named(parts[0]) for parts in folders.values())
        depth = 1 if has_splits else 0
        class_of = {image: parts[depth] for image, parts in folders.items() if len(parts) > depth}
        names = {name for image, name in class_of.items() if not has_splits or split_named(folders[image][0])}
        if len(names) < 2 or (not has_splits and all(map(split_named, names))):
            return None
        if others := _not_classes(names, has_splits):
            cause = f"no labels can be read, and folders named {', '.join(others)} are parts of a dataset, not classes"
            remedy = "A classifier takes `train/CLASS/` or `CLASS/`. Masks are PNG files in `masks`, beside `images`."
            raise DocumentError(root, cause, remedy)

        splits = group_by_split(images, root, findings) if has_splits else {SINGLE_SPLIT: images}
        readers = {}
        for split, members in splits.items():
            readers[split] = already_read(_entries(members, class_of, findings.about(split)))
            names |= {class_of[image] for image in members if image in class_of}
        # Sorted as text, as ultralytics and torchvision sort them: `180` comes before `90`.
        return Layout(self.name, sorted(names), readers, task="classify")


def _entries(images: list[str], class_of: dict[str, str], findings: Findings) -> list[Entry]:
    entries = []
    for image in images:
        if image in class_of:
            entries.append(Entry(image, [Label(image, class_of[image], None)]))
        else:
            remedy = "Move each into the folder of its class."
            findings.add("error", "images lie outside the class folders", image, remedy, "image")
    return entries


def _not_classes(folders: set[str], has_splits: bool) -> list[str]:
    """Return the folders whose names are those of a dataset's parts."""
    lowered = {name.lower() for name in folders}
    parts = set(filter(_STRUCTURE.fullmatch, lowered))
    masks = lowered & {"mask", "masks", "label", "labels"}
    if masks and "image" in lowered:
        parts |= {"image", *masks}
    splits = set() if has_splits else set(filter(split_named, lowered))
    is_ordinary_word = splits == {"train"} or (splits == {"valid"} and "invalid" in lowered)
    if not is_ordinary_word:
        parts |= splits
    return sorted(name for name in folders if name.lower() in parts)
