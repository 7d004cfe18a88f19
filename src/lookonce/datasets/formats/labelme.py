"""LabelMe: a JSON file for each image, with shapes in pixels."""

import math
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.named_labels import (
    BACKGROUND_NAMES,
    IGNORE_NAME,
    MALFORMED,
    Annotation,
    finite_numbers,
    stated_shape,
)
from lookonce.support.documents import DocumentError, read_json

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def parse(file: str, findings: Findings) -> Annotation:
    content = read_json(file)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise DocumentError(file, "this JSON is not a LabelMe annotation", "It needs a list of `shapes`.")
    labels: list[Label] = []
    groups: dict[tuple[int | str, str], Label] = {}
    for number, shape in enumerate(content["shapes"], start=1):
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
        # Polygons of one label and one group are the parts of one object.
        grouped = shape.get("group_id") is not None and label.polygons
        whole = groups.setdefault((label.category, str(shape["group_id"])), label) if grouped else label
        if whole is label:
            labels.append(label)
        else:
            whole.polygons = [*whole.polygons, *label.polygons]
            whole.box = enclosing_box([value for polygon in whole.polygons for value in polygon])
    return Annotation(labels, stated_shape(content.get("imageHeight"), content.get("imageWidth")))


def _label(shape: dict[str, Any], place: str) -> Label:
    name, kind = shape["label"].strip(), shape.get("shape_type") or "polygon"
    outline = finite_numbers([value for x, y in shape["points"] for value in (x, y)])
    if not name:
        raise ValueError
    if kind in ("rectangle", "mask"):
        return Label(place, name, enclosing_box(outline))
    if kind == "circle":
        x, y, edge_x, edge_y = outline
        radius, angles = math.hypot(edge_x - x, edge_y - y), [step * math.tau / 32 for step in range(32)]
        outline = [value for angle in angles for value in (x + radius * math.cos(angle), y + radius * math.sin(angle))]
    elif kind not in ("polygon", "rotation", "oriented_rectangle"):
        raise ValueError
    return Label(place, name, enclosing_box(outline), [outline], rotated=kind in ("rotation", "oriented_rectangle"))
