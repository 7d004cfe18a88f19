"""The VGG Image Annotator, versions 1 and 2: a project or an export, as JSON or CSV, with regions in pixels."""

import json
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.annotations import NAMELESS_CLASS, Annotation
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.shapes import ellipse
from lookonce.datasets.parsing.values import class_name, finite_numbers
from lookonce.support.documents import DocumentError, read_json, read_table

_CLASS_ATTRIBUTES = ("class", "label", "category", "type", "object", "name")
Region = tuple[dict[str, Any], dict[str, Any]]  # its shape, and its attributes


class Via(PerSplitFormat):
    name = "VIA"
    suffix = ".json"

    def recognises(self, text: str) -> bool:
        return '"_via_settings"' in text or ('"regions"' in text and '"filename"' in text)

    def parse(self, file: str, findings: Findings) -> dict[str, Annotation]:
        by_image = self._regions(file)
        attribute = _class_attribute(file, [region for regions in by_image.values() for region in regions], findings)
        annotations: dict[str, Annotation] = {}
        for image, regions in by_image.items():
            labels = annotations.setdefault(image, Annotation()).labels
            if not regions:
                findings.add("note", "images without regions count as backgrounds", f"{file}: {image}", unit="image")
            for number, (shape, attributes) in enumerate(regions, start=1):
                place = f"{file}: {image}, region {number}"
                if shape["name"] in ("point", "polyline"):
                    remedy = "Draw a rectangle or a polygon for each that is an object."
                    findings.add("warning", "points and lines are left out", place, remedy, "region")
                elif len(names := _values(attributes.get(attribute)) if attribute else [NAMELESS_CLASS]) == 1:
                    labels.append(_label(shape, names[0], place))
                else:
                    findings.add("error", f"a region has no one `{attribute}`", place, "Give it one.", "region")
        return annotations

    def _regions(self, file: str) -> dict[str, list[Region]]:
        content = read_json(file)
        by_image: dict[str, list[Region]] = {}
        for entry in content if isinstance(content, list) else content.get("_via_img_metadata", content).values():
            regions = entry["regions"].values() if isinstance(entry["regions"], dict) else entry["regions"]
            own = by_image.setdefault(entry["filename"], [])
            own += [(region["shape_attributes"], region["region_attributes"]) for region in regions]
        return by_image


class ViaTable(Via):
    suffix = ".csv"

    def recognises(self, text: str) -> bool:
        return "region_shape_attributes" in text.partition("\n")[0]

    def _regions(self, file: str) -> dict[str, list[Region]]:
        (_, titles), *rows = read_table(file)
        by_image: dict[str, list[Region]] = {}
        for _, cells in rows:
            row = dict(zip((title.lstrip("#") for title in titles), cells, strict=True))
            own = by_image.setdefault(row["filename"], [])
            if shape := json.loads(row["region_shape_attributes"]):
                own.append((shape, json.loads(row["region_attributes"])))
        return by_image


def _values(written: Any) -> list[str]:
    """List an attribute's text, or the boxes that are ticked in it."""
    if isinstance(written, dict):
        return [class_name(name) for name, is_ticked in written.items() if is_ticked]
    return [] if written is None or not str(written).strip() else [class_name(written)]


def _class_attribute(file: str, regions: list[Region], findings: Findings) -> str | None:
    """Choose the attribute that holds the class. VIA leaves the attributes to its user."""
    used = list(dict.fromkeys(key for _, attributes in regions for key, value in attributes.items() if _values(value)))
    if len(used) <= 1:
        return next(iter(used), None)
    if (chosen := next((key for known in _CLASS_ATTRIBUTES for key in used if key.lower() == known), None)) is None:
        cause = f"it is in doubt which of the attributes {', '.join(used)} is the class"
        raise DocumentError(file, cause, "Rename that one to `class`.")
    findings.add("note", f"of the attributes {', '.join(used)}, `{chosen}` is taken for the class")
    return chosen


def _label(shape: dict[str, Any], name: str, place: str) -> Label:
    def numbers(*keys: str) -> list[float]:
        return finite_numbers([shape[key] for key in keys])

    match shape["name"]:
        case "rect":
            x, y, width, height = numbers("x", "y", "width", "height")
            return Label(place, name, (x, y, x + width, y + height))
        case "circle":
            outline = ellipse(*numbers("cx", "cy", "r", "r"))
        case "ellipse":
            outline = ellipse(*numbers("cx", "cy", "rx", "ry"), *finite_numbers([shape.get("theta", 0)]))
        case "polygon":
            points = zip(shape["all_points_x"], shape["all_points_y"], strict=True)
            outline = finite_numbers([value for point in points for value in point])
        case kind:
            raise ValueError(f"the shape {kind} is unknown")
    return Label(place, name, enclosing_box(outline), [outline])
