"""LabelMe: a JSON file for each image, with shapes in pixels."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.annotations import BACKGROUND_NAMES, IGNORE_NAME, MODEL_LABELLED, Annotation
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.per_image import PerImageFormat
from lookonce.datasets.parsing.shapes import ellipse, joined_parts
from lookonce.datasets.parsing.values import MALFORMED, finite_numbers, stated_shape
from lookonce.datasets.parsing.writable import Contents, WritableFormat, rounded
from lookonce.support.documents import DocumentError, read_json

_ROTATED = ("rotation", "oriented_rectangle")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class LabelMe(PerImageFormat, WritableFormat):
    name = "LabelMe"
    suffix = ".json"
    takes_data_yaml = False
    is_default = True
    key = "labelme"
    holds = frozenset({"polygons", "parts"})

    def recognises(self, text: str) -> bool:
        return '"points"' in text

    def parse(self, file: str, findings: Findings) -> Annotation:
        content = read_json(file)
        if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
            raise DocumentError(file, "this JSON is not a LabelMe annotation", "It needs a list of `shapes`.")
        labels = _labels(content["shapes"], file, findings)
        shape = stated_shape(content.get("imageHeight"), content.get("imageWidth"))
        flags = content.get("flags")
        return Annotation(labels, shape, unreviewed=isinstance(flags, dict) and bool(flags.get(MODEL_LABELLED)))

    def image_folder(self, split: str) -> str:
        return "images" if split == SINGLE_SPLIT else split

    def write(self, contents: Contents) -> None:
        for image in (image for images in contents.splits.values() for image in images):
            labels = enumerate(image.labels)
            content = {
                "version": "5.0.1",
                "flags": {MODEL_LABELLED: True} if image.unreviewed else {},
                "shapes": [
                    shape for group, label in labels for shape in _shapes(label, contents.name_of(label), group)
                ],
                "imagePath": image.path.name,
                "imageData": None,
                "imageHeight": image.shape[0],
                "imageWidth": image.shape[1],
            }
            contents.save_json(image.path.with_suffix(".json"), content)

    def steps(self, folder: Path) -> list[str]:
        return [
            f"Run: labelme {shlex.quote(str(folder / 'images'))}",
            f"Correct each image, untick its flag `{MODEL_LABELLED}`, and save it. The folder {folder} is a dataset.",
        ]


def _labels(shapes: list[Any], file: str, findings: Findings) -> list[Label]:
    """Convert shapes to labels. Polygons of one label and one group are the parts of one object."""
    labels = []
    for number, shape in enumerate(shapes, start=1):
        place = f"{file}: shape {number}"
        try:
            if shape.get("shape_type") in _WITHOUT_AREA:
                remedy = "Draw a rectangle or a polygon for each that is an object."
                findings.add("warning", "points and lines are left out", place, remedy, "shape")
                continue
            label = _label(shape, place)
        except MALFORMED:
            findings.add("error", "a shape has no label, or no usable points", place, "Draw it again.", "shape")
            continue
        if label.category in BACKGROUND_NAMES:
            continue
        label.crowd = label.category == IGNORE_NAME
        labels.append((label, None if shape.get("group_id") is None else str(shape["group_id"])))
    return [label for label, _ in joined_parts(labels)]


def _label(shape: dict[str, Any], place: str) -> Label:
    name = shape["label"].strip()
    kind = shape.get("shape_type") or "polygon"
    outline = finite_numbers([value for x, y in shape["points"] for value in (x, y)])
    if not name:
        raise ValueError("the shape has no label")
    if kind in ("rectangle", "mask"):
        return Label(place, name, enclosing_box(outline))
    if kind == "circle":
        outline = _circle(*outline)
    elif kind not in ("polygon", *_ROTATED):
        raise ValueError("the kind of shape is unknown")
    return Label(place, name, enclosing_box(outline), [outline], rotated=kind in _ROTATED)


def _circle(x: float, y: float, edge_x: float, edge_y: float) -> list[float]:
    """Return a polygon for the circle around (x, y) that passes through (edge_x, edge_y)."""
    return ellipse(x, y, *[math.hypot(edge_x - x, edge_y - y)] * 2)


def _shapes(label: Label, name: str, group: int) -> Iterator[dict[str, Any]]:
    for part in label.polygons or [label.box or ()]:
        yield {
            "label": name,
            "points": [[rounded(x), rounded(y)] for x, y in zip(part[::2], part[1::2], strict=True)],
            "group_id": group if len(label.polygons) > 1 else None,
            "shape_type": "polygon" if label.polygons else "rectangle",
            "flags": {},
        }
