"""Class folders: `train/CLASS/photo.jpg`, or `CLASS/photo.jpg`. The label is the whole image's."""

import os
import re
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Entry, Label, Layout, already_read
from lookonce.datasets.parsing.folders import SINGLE_SPLIT, group_by_split, split_named
from lookonce.support.documents import DocumentError

# The folders in which detection and segmentation datasets keep their photos and masks.
_STRUCTURE = re.compile(r"(jpeg)?images|imgs?|image_\d|segmentation(class|object).*|annotations|ground[ _-]?truths?")


def open_folder(root: Path, images: list[str], findings: Findings) -> Layout | None:
    """None where the images do not lie in several classes' folders."""
    root = Path(os.path.commonpath([os.path.dirname(image) for image in images]))
    folders = {image: Path(image).relative_to(root).parts[:-1] for image in images}
    # A `train` that holds images itself, beside `car` and `bus`, is a class.
    has_splits = any(len(parts) > 1 and split_named(parts[0]) for parts in folders.values())
    classes = {image: "".join(parts[has_splits : has_splits + 1]) for image, parts in folders.items()}
    found = {name for image, name in classes.items() if name and (not has_splits or split_named(folders[image][0]))}
    if len(found) < 2 or (not has_splits and all(map(split_named, found))):
        return None
    if others := _not_classes(found, has_splits):
        cause = f"no labels can be read, and folders named {', '.join(others)} are parts of a dataset, not classes"
        remedy = "A classifier takes `train/CLASS/` or `CLASS/`. Masks as images are not read: export polygons."
        raise DocumentError(root, cause, remedy)

    splits, names = {}, set()
    for split, members in (group_by_split(images, root, findings) if has_splits else {SINGLE_SPLIT: images}).items():
        for image in (image for image in members if not classes[image]):
            remedy = "Move each into the folder of its class."
            findings.about(split).add("error", "images lie outside the class folders", image, remedy, "image")
        splits[split] = already_read(
            [Entry(image, [Label(image, classes[image], None)]) for image in members if classes[image]]
        )
        names |= {classes[image] for image in members} - {""}
    # Sorted as text, as ultralytics and torchvision sort them: `180` comes before `90`.
    return Layout("class folders", sorted(names), splits)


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
