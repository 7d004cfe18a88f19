"""LabelMe: a JSON file for each image, with shapes in pixels."""

import math
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.annotations import BACKGROUND_NAMES, IGNORE_NAME, Annotation
from lookonce.datasets.parsing.per_image import PerImageFormat
from lookonce.datasets.parsing.values import MALFORMED, finite_numbers, stated_shape
from lookonce.support.documents import DocumentError, read_json

_CIRCLE_CORNERS = 32
_ROTATED = ("rotation", "oriented_rectangle")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class LabelMe(PerImageFormat):
    name = "LabelMe"
    suffix = ".json"
    takes_data_yaml = False
    is_default = True

    def recognises(self, text: str) -> bool:
        return '"points"' in text

    def parse(self, file: str, findings: Findings) -> Annotation:
        content = read_json(file)
        if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
            raise DocumentError(file, "this JSON is not a LabelMe annotation", "It needs a list of `shapes`.")
        labels = _labels(content["shapes"], file, findings)
        return Annotation(labels, stated_shape(content.get("imageHeight"), content.get("imageWidth")))


def _labels(shapes: list[Any], file: str, findings: Findings) -> list[Label]:
    """Convert shapes to labels. Polygons of one label and one group are the parts of one object."""
    labels: list[Label] = []
    groups: dict[tuple[int | str, str], Label] = {}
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
        is_grouped = shape.get("group_id") is not None and label.polygons
        whole = groups.setdefault((label.category, str(shape["group_id"])), label) if is_grouped else label
        if whole is label:
            labels.append(label)
        else:
            whole.polygons = [*whole.polygons, *label.polygons]
            whole.box = enclosing_box([value for polygon in whole.polygons for value in polygon])
    return labels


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
    radius = math.hypot(edge_x - x, edge_y - y)
    outline = []
    for corner in range(_CIRCLE_CORNERS):
        angle = corner * math.tau / _CIRCLE_CORNERS
        outline += [x + radius * math.cos(angle), y + radius * math.sin(angle)]
    return outline
