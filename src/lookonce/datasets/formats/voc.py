"""Pascal VOC: an XML file for each image, with splits in `ImageSets/Main` or in folders."""

import os
from collections import defaultdict
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, Layout, turned
from lookonce.datasets.parsing.folders import group_by_split, in_split_order, mention_unlisted, split_named
from lookonce.datasets.parsing.named_labels import MALFORMED, Annotation, finite_numbers, read_layout, stated_shape
from lookonce.support.documents import DocumentError, read_text, read_xml


def open_folder(root: Path, files: list[str], images: list[str], label_files: list[str], findings: Findings) -> Layout:
    # The masks in `SegmentationClass` have the photos' names.
    images = [image for image in images if f"{os.sep}jpegimages{os.sep}" in image.lower()] or images
    splits = _listed_splits(files, images, findings) or group_by_split(images, root, findings)
    return read_layout("Pascal VOC", root, images, splits, label_files, parse, findings)


def _listed_splits(files: list[str], images: list[str], findings: Findings) -> dict[str, list[str]]:
    """Each `ImageSets/Main` speaks of the images under its own root, as VOC2007's does beside VOC2012's."""
    lists: dict[Path, dict[str, list[str]]] = defaultdict(dict)
    for file in map(Path, files):
        split = split_named(file.stem) or ("trainval" if file.stem.lower() in ("trainval", "default") else None)
        if split and [part.lower() for part in file.parts[-3:-1]] == ["imagesets", "main"]:
            lists[file.parents[2]].setdefault(split, []).append(str(file))

    splits: dict[str, list[str]] = defaultdict(list)
    for root, own in lists.items():
        by_name = {
            key: image for image in images if image.startswith(f"{root}{os.sep}") for key in _names_of(image, root)
        }
        whole = own.pop("trainval", None)
        listed = {split: _read_lists(found, by_name, findings.about(split)) for split, found in own.items()}
        if whole and "train" not in listed:
            others = {image for members in listed.values() for image in members}
            listed["train"] = [
                image for image in _read_lists(whole, by_name, findings.about("train")) if image not in others
            ]
        for split, members in listed.items():
            splits[split] += members
    if splits:
        mention_unlisted(images, {image for members in splits.values() for image in members}, findings)
    return in_split_order(splits)


def _names_of(image: str, root: Path) -> list[str]:
    """Its path from the folder of images, with and without the suffix."""
    name = "/".join(image[len(str(root)) + 1 :].split(os.sep)[1:]) or os.path.basename(image)
    return [name, name.rpartition(".")[0]]


def _read_lists(files: list[str], by_name: dict[str, str], findings: Findings) -> list[str]:
    return list(dict.fromkeys(image for file in files for image in _read_list(file, by_name, findings)))


def _read_list(file: str, by_name: dict[str, str], findings: Findings) -> list[str]:
    lines = [line.strip().replace("\\", "/") for line in read_text(file).splitlines()]
    for number, line in enumerate(lines, start=1):
        if line and line not in by_name:
            place, remedy = f"{file}:{number}: {line}", "Correct or remove these lines."
            findings.add("error", "listed images do not exist", place, remedy, "line")
    return [by_name[line] for line in lines if line in by_name]


def parse(file: str, findings: Findings) -> Annotation:
    root = read_xml(file)
    if root.tag != "annotation":
        raise DocumentError(file, "this XML is not a Pascal VOC annotation", "Export the labels as Pascal VOC.")
    labels = []
    for number, element in enumerate(root.findall("object"), start=1):
        place, name = f"{file}: object {number}", (element.findtext("name") or "").strip()
        try:
            box = _box([element.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")])
            if not name:
                raise ValueError
            difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true")
            [degrees] = finite_numbers([element.findtext("attributes/attribute[name='rotation']/value") or 0])
            labels.append(turned(Label(place, name, box, difficult=difficult), degrees))
        except MALFORMED:
            remedy = "Each needs a <name>, and a <bndbox> with numbers in xmin, ymin, xmax and ymax."
            findings.add("error", "an object has no name or no box", place, remedy, "object")
    return Annotation(labels, stated_shape(root.findtext("size/height"), root.findtext("size/width")))


def _box(sides: list[str | None]) -> tuple[float, float, float, float]:
    """Convert VOC's first and last pixel, counted from 1, to edges counted from 0."""
    x1, y1, x2, y2 = finite_numbers(sides)
    if (x1, y1) == (x2, y2):  # a stray click, which stays without area
        return x1, y1, x2, y2
    (left, right), (top, bottom) = sorted((x1, x2)), sorted((y1, y2))
    # Many tools write 0 for the image's edge.
    return max(left - 1, min(left, 0)), max(top - 1, min(top, 0)), right, bottom
