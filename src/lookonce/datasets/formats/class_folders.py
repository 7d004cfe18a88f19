"""Class folders: `train/CLASS/photo.jpg`, or `CLASS/photo.jpg`. The label is the whole image's."""

import os
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.folders import SINGLE_SPLIT, group_by_split, natural_order, split_named
from lookonce.datasets.layout import Entry, Label, Layout, already_read


def open_folder(root: Path, images: list[str], findings: Findings) -> Layout | None:
    """None where the images do not lie in several classes' folders."""
    root = Path(os.path.commonpath([os.path.dirname(image) for image in images]))
    folders = {image: Path(image).relative_to(root).parts[:-1] for image in images}
    # A `train` that holds images itself, beside `car` and `bus`, is a class.
    has_splits = any(len(parts) > 1 and split_named(parts[0]) for parts in folders.values())
    classes = {image: "".join(parts[has_splits : has_splits + 1]) for image, parts in folders.items()}
    if sum(not split_named(name) for name in set(classes.values()) - {"", "images"}) < 2:
        return None

    splits, names = {}, set()
    for split, members in (group_by_split(images, root, findings) if has_splits else {SINGLE_SPLIT: images}).items():
        for image in (image for image in members if not classes[image]):
            remedy = "Move each into the folder of its class."
            findings.about(split).add("fault", "images lie outside the class folders", image, remedy, "image")
        splits[split] = already_read(
            [Entry(image, [Label(image, classes[image], None)]) for image in members if classes[image]]
        )
        names |= {classes[image] for image in members} - {""}
    return Layout("class folders", sorted(names, key=natural_order), splits)
