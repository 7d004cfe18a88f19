"""Class folders: `train/CLASS/photo.jpg`, or `CLASS/photo.jpg`. The label is the whole image's."""

from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.folders import group_by_split, natural_order, split_named
from lookonce.datasets.layout import Entry, Label, Layout, already_read


def class_of(image: str, root: Path) -> str | None:
    folders = Path(image).relative_to(root).parts[:-1]
    return next((name for name in folders if not split_named(name) and name.lower() != "images"), None)


def open_folder(root: Path, images: list[str], findings: Findings) -> Layout:
    splits, names = {}, set()
    for split, members in group_by_split(images, root, findings).items():
        entries = []
        for image in members:
            if (name := class_of(image, root)) is None:
                remedy = "Move each into the folder of its class."
                findings.about(split).add("fault", "images lie outside the class folders", image, remedy, "image")
            else:
                names.add(name)
                entries.append(Entry(image, [Label(image, name, None)]))
        splits[split] = already_read(entries)
    return Layout("class folders", sorted(names, key=natural_order), splits)
