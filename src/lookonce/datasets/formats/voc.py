"""Pascal VOC: an XML file for each image, with splits in `ImageSets/Main` or in folders."""

import os
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.folders import group_by_split, split_named, stem_of
from lookonce.datasets.formats.named_labels import MALFORMED, Annotation, finite_numbers, read_layout, stated_shape
from lookonce.datasets.layout import Label, Layout
from lookonce.support.documents import DocumentError, read_text, read_xml


def open_folder(root: Path, files: list[str], images: list[str], label_files: list[str], findings: Findings) -> Layout:
    # The masks in `SegmentationClass` have the photos' names.
    images = [image for image in images if f"{os.sep}jpegimages{os.sep}" in image.lower()] or images
    splits = _listed_splits(files, images, findings) or group_by_split(images, root, findings)
    return read_layout("Pascal VOC", root, images, splits, label_files, parse, findings)


def _listed_splits(files: list[str], images: list[str], findings: Findings) -> dict[str, list[str]]:
    lists = [file for file in files if os.path.dirname(file).lower().endswith(os.path.join("imagesets", "main"))]
    chosen = [(split, file) for file in lists if (split := split_named(stem_of(file)))]
    if not {"train", "val"} & {split for split, _ in chosen}:
        chosen += [("train", file) for file in lists if stem_of(file).lower() in ("trainval", "default")]
    by_name = {key: image for image in images for key in (stem_of(image), os.path.basename(image))}
    splits: dict[str, list[str]] = {}
    for split, file in chosen:
        for number, line in enumerate(map(str.strip, read_text(file).splitlines()), start=1):
            if line in by_name:
                splits.setdefault(split, []).append(by_name[line])
            elif line:
                splits.setdefault(split, [])
                place, remedy = f"{file}:{number}: {line}", "Correct or remove these lines."
                findings.about(split).add("fault", "listed images do not exist", place, remedy, "line")
    return {split: splits[split] for split in ("train", "val", "test") if split in splits}


def parse(file: str, findings: Findings) -> Annotation:
    root = read_xml(file)
    if root.tag != "annotation":
        raise DocumentError(file, "this XML is not a Pascal VOC annotation", "Export the labels as Pascal VOC.")
    labels = []
    for number, element in enumerate(root.findall("object"), start=1):
        place, name = f"{file}: object {number}", (element.findtext("name") or "").strip()
        try:
            x1, y1, x2, y2 = finite_numbers(
                [element.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
            )
            if not name:
                raise ValueError
            labels.append(Label(place, name, (min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))))
        except MALFORMED:
            remedy = "Each needs a <name>, and a <bndbox> with numbers in xmin, ymin, xmax and ymax."
            findings.add("fault", "an object has no name or no box", place, remedy, "object")
    return Annotation(labels, stated_shape(root.findtext("size/height"), root.findtext("size/width")))
