"""Pascal VOC: an XML file for each image, with splits in `ImageSets/Main` or in folders."""

import os
from collections import defaultdict
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, Layout, rotate_box
from lookonce.datasets.parsing.annotations import MODEL_LABELLED, Annotation
from lookonce.datasets.parsing.folders import (
    SINGLE_SPLIT,
    DatasetFolder,
    group_by_split,
    in_split_order,
    mention_unlisted,
    split_named,
)
from lookonce.datasets.parsing.per_image import PerImageFormat
from lookonce.datasets.parsing.values import MALFORMED, finite_numbers, stated_shape
from lookonce.datasets.parsing.writable import Contents, WritableFormat, rounded, xml_bytes
from lookonce.support.documents import DocumentError, read_text, read_xml

_SIDES = ("xmin", "ymin", "xmax", "ymax")


class PascalVoc(PerImageFormat, WritableFormat):
    name = "Pascal VOC"
    suffix = ".xml"
    takes_data_yaml = False
    is_default = True
    key = "voc"
    holds = frozenset({"difficult"})

    def recognises(self, text: str) -> bool:
        return "<bndbox" in text

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout:
        # The masks in `SegmentationClass` have the photos' names.
        images = [image for image in folder.images if f"{os.sep}jpegimages{os.sep}" in image.lower()] or folder.images
        splits = _listed_splits(folder.files, images, findings) or group_by_split(images, folder.root, findings)
        return self.read_splits(folder.root, images, splits, folder.label_files(self.suffix), findings)

    def parse(self, file: str, findings: Findings) -> Annotation:
        root = read_xml(file)
        if root.tag != "annotation":
            raise DocumentError(file, "this XML is not a Pascal VOC annotation", "Export the labels as Pascal VOC.")
        labels = []
        for number, element in enumerate(root.findall("object"), start=1):
            place = f"{file}: object {number}"
            name = (element.findtext("name") or "").strip()
            try:
                box = _box([element.findtext(f"bndbox/{side}") for side in _SIDES])
                if not name:
                    raise ValueError("the object has no name")
                difficult = (element.findtext("difficult") or "").strip().lower() in ("1", "1.0", "true")
                [degrees] = finite_numbers([element.findtext("attributes/attribute[name='rotation']/value") or 0])
                labels.append(rotate_box(Label(place, name, box, difficult=difficult), degrees))
            except MALFORMED:
                remedy = "Each needs a <name>, and a <bndbox> with numbers in xmin, ymin, xmax and ymax."
                findings.add("error", "an object has no name or no box", place, remedy, "object")
        shape = stated_shape(root.findtext("size/height"), root.findtext("size/width"))
        return Annotation(labels, shape, unreviewed=root.findtext("source/annotation") == MODEL_LABELLED)

    def image_folder(self, split: str) -> str:
        return "JPEGImages"

    def write(self, contents: Contents) -> None:
        """Boxes are in whole pixels, since many programs read nothing else."""
        from lxml.builder import E

        for split, images in contents.splits.items():
            if split != SINGLE_SPLIT:
                contents.save(f"ImageSets/Main/{split}.txt", "".join(f"{image.path.stem}\n" for image in images))
            for image in images:
                size = E.size(E.width(str(image.shape[1])), E.height(str(image.shape[0])), E.depth("3"))
                root = E.annotation(E.folder("JPEGImages"), E.filename(image.path.name), size, E.segmented("0"))
                if image.unreviewed:
                    root.append(E.source(E.annotation(MODEL_LABELLED)))
                for label in image.labels:
                    sides = (E(side, str(value)) for side, value in zip(_SIDES, _pixels(label), strict=True))
                    flags = E.pose("Unspecified"), E.truncated("0"), E.difficult(str(int(label.difficult)))
                    root.append(E.object(E.name(contents.name_of(label)), *flags, E.bndbox(*sides)))
                contents.save(f"Annotations/{image.path.stem}.xml", xml_bytes(root))


def _pixels(label: Label) -> tuple[float, ...]:
    """Return a box's first and last pixel, counted from 1. A tiny one keeps its fractions, or it might vanish."""
    assert label.box is not None
    x1, y1, x2, y2 = label.box
    if min(x2 - x1, y2 - y1) < 2:
        return rounded(x1 + 1), rounded(y1 + 1), rounded(max(x2, x1 + 1.01)), rounded(max(y2, y1 + 1.01))
    return round(x1) + 1, round(y1) + 1, round(x2), round(y2)


def _listed_splits(files: list[str], images: list[str], findings: Findings) -> dict[str, list[str]]:
    """Read the splits in `ImageSets/Main`. Each such folder lists only the images under its own root."""
    lists: dict[Path, dict[str, list[str]]] = defaultdict(dict)
    for file in map(Path, files):
        split = split_named(file.stem) or ("trainval" if file.stem.lower() in ("trainval", "default") else None)
        if split and [part.lower() for part in file.parts[-3:-1]] == ["imagesets", "main"]:
            lists[file.parents[2]].setdefault(split, []).append(str(file))

    splits: dict[str, list[str]] = defaultdict(list)
    for root, own in lists.items():
        own_images = [image for image in images if image.startswith(f"{root}{os.sep}")]
        by_name = {name: image for image in own_images for name in _names_of(image, root)}
        trainval_lists = own.pop("trainval", None)
        listed = {split: _read_lists(found, by_name, findings.about(split)) for split, found in own.items()}
        if trainval_lists and "train" not in listed:
            others = {image for members in listed.values() for image in members}
            trainval = _read_lists(trainval_lists, by_name, findings.about("train"))
            listed["train"] = [image for image in trainval if image not in others]
        for split, members in listed.items():
            splits[split] += members
    if splits:
        mention_unlisted(images, {image for members in splits.values() for image in members}, findings)
    return in_split_order(splits)


def _names_of(image: str, root: Path) -> list[str]:
    """Return the names that a list may give an image: its path in the image folder, with and without the suffix."""
    name = "/".join(image[len(str(root)) + 1 :].split(os.sep)[1:]) or os.path.basename(image)
    return [name, name.rpartition(".")[0]]


def _read_lists(files: list[str], by_name: dict[str, str], findings: Findings) -> list[str]:
    return list(dict.fromkeys(image for file in files for image in _read_list(file, by_name, findings)))


def _read_list(file: str, by_name: dict[str, str], findings: Findings) -> list[str]:
    lines = [line.strip().replace("\\", "/") for line in read_text(file).splitlines()]
    for number, line in enumerate(lines, start=1):
        if line and line not in by_name:
            place = f"{file}:{number}: {line}"
            findings.add("error", "listed images do not exist", place, "Correct or remove these lines.", "line")
    return [by_name[line] for line in lines if line in by_name]


def _box(sides: list[str | None]) -> tuple[float, float, float, float]:
    """Convert VOC's first and last pixel, counted from 1, to edges counted from 0."""
    x1, y1, x2, y2 = finite_numbers(sides)
    if (x1, y1) == (x2, y2):  # a stray click, which stays without area
        return x1, y1, x2, y2
    left, right = sorted((x1, x2))
    top, bottom = sorted((y1, y2))
    # Many tools write 0 for the image's edge.
    return max(left - 1, min(left, 0)), max(top - 1, min(top, 0)), right, bottom
