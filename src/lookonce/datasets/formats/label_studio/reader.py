"""Reading Label Studio's JSON and JSON-MIN exports, in fractions of the image."""

import cmath
import math
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from lookonce.datasets.findings import Findings
from lookonce.datasets.keypoint_names import PERSON_NAMES
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.annotations import NAMELESS_CLASS, Annotation
from lookonce.datasets.parsing.folders import natural_order
from lookonce.datasets.parsing.image_lookup import ImageLookup
from lookonce.datasets.parsing.shapes import Point, attach_points, ellipse, joined_parts, with_level_boxes_rotated
from lookonce.datasets.parsing.values import MALFORMED, class_name, finite_numbers, stated_shape
from lookonce.media.images import is_image_name
from lookonce.support.documents import read_json

HIDDEN = "hidden"  # the note on a keypoint that is labelled and not visible
_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")
Region = dict[str, Any]  # a result's own keys and those of its `value`


class _Task(NamedTuple):
    image: str
    regions: list[Region]
    unreviewed: bool


def read_tasks(file: str, findings: Findings) -> dict[str, Annotation]:
    """An export does not hold the project's labels. Our own tasks list them, in `classes` and `keypoints`."""
    content, lookup = read_json(file), ImageLookup(Path(file))
    content = content if "data" in content[0] else _from_minimal(content)
    tasks = [task for entry in content if (task := _task(entry, file, lookup, findings))]
    data = content[0]["data"]
    classes = tuple(map(class_name, data["classes"])) if isinstance(data.get("classes"), list) else ()
    points = _point_names(data.get("keypoints"), [region for task in tasks for region in task.regions])
    annotations: dict[str, Annotation] = {}
    for task in tasks:
        if task.image in annotations:
            findings.add("error", "images are labelled twice", f"{file}: {task.image}", "Delete one task.", "image")
        annotations[task.image] = annotation = _annotation(task, file, points, findings)
        annotation.classes, annotation.points = classes, points
    with_level_boxes_rotated(annotations.values())
    return annotations


def _from_minimal(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Turn JSON-MIN into tasks. It has a row for each annotation, with a list of regions under each control's name."""
    tasks: dict[Any, dict[str, Any]] = {}
    for number, row in enumerate(rows):
        lists = (value for value in row.values() if isinstance(value, list))
        results = [{"value": region} for own in lists for region in own if isinstance(region, dict)]
        task = tasks.setdefault(row.get("id", -number - 1), {"data": row, "annotations": []})
        if results or row.get("annotation_id"):
            task["annotations"].append({"result": results, "updated_at": row.get("updated_at")})
    return list(tasks.values())


def _task(entry: dict[str, Any], file: str, lookup: ImageLookup, findings: Findings) -> _Task | None:
    """Take a task's latest annotation, or else its latest prediction, as unreviewed."""
    image = _image_name(entry["data"], lookup)
    place = f"{file}: {image}"
    submitted = entry.get("annotations") or entry.get("completions") or []
    made = [own for own in submitted if not own.get("was_cancelled")]
    if len(made) > 1:
        findings.add(
            "note", "of several annotations of one image, the ground truth or the latest counts", place, unit="image"
        )
    if made:
        *_, best = sorted(made, key=lambda own: (bool(own.get("ground_truth")), own.get("updated_at") or ""))
        return _Task(image, _regions(best["result"]), False)
    # An export gives only the ids of predictions.
    if not submitted and (predictions := [own for own in entry.get("predictions", []) if isinstance(own, dict)]):
        return _Task(image, _regions(predictions[-1]["result"]), True)
    findings.add("warning", "tasks that were skipped or never submitted are left out", place, unit="task")
    return None


def _image_name(data: dict[str, Any], lookup: ImageLookup) -> str:
    """Turn the address of a task's image into a path. Uploading puts eight digits before a file's name."""
    paths = []
    for key in sorted((key for key in data if isinstance(data[key], str)), key=lambda key: key != "image"):
        address = urlsplit(data[key])
        is_served = address.scheme or data[key].startswith("/data/")
        paths.append(parse_qs(address.query).get("d", [unquote(address.path)])[0] if is_served else data[key])
    path = next((path for path in paths if is_image_name(path.rpartition("/")[2])), None)
    if path is None:
        raise ValueError("a task has no image")
    return path if lookup.find(path) else _UPLOAD_PREFIX.sub("", path)


def _regions(results: list[dict[str, Any]]) -> list[Region]:
    """Merge the results that have one id: a plain `Rectangle` and its `Labels` are two."""
    regions: dict[Any, Region] = {}
    for number, result in enumerate(results):
        if "value" in result:
            regions.setdefault(result.get("id") or number, {}).update(result | result["value"])
    return list(regions.values())


def _names_in(region: Region) -> list[str]:
    return [class_name(name) for key, names in region.items() if key.endswith("labels") for name in names]


def _is_point(region: Region) -> bool:
    return "x" in region and "height" not in region and "radiusX" not in region


def _point_names(listed: Any, regions: list[Region]) -> tuple[str, ...]:
    used = {name for region in regions if _is_point(region) for name in _names_in(region)}
    if isinstance(listed, list) and used <= set(listed):
        return tuple(listed)
    return PERSON_NAMES if len(used) > 1 and used <= set(PERSON_NAMES) else tuple(sorted(used, key=natural_order))


def _annotation(task: _Task, file: str, point_names: tuple[str, ...], findings: Findings) -> Annotation:
    shapes: list[tuple[Label, Hashable]] = []
    points, size = [], None
    for number, region in enumerate(task.regions, start=1):
        place = f"{file}: {task.image}, region {number}"
        size = stated_shape(region.get("original_height"), region.get("original_width")) or size
        try:
            if "rle" in region or "sequence" in region:
                remedy = "Draw polygons or rectangles on images."
                findings.add("error", "brush masks and video tracks are not read", place, remedy, "region")
            elif _is_point(region):
                [name], (x, y) = _names_in(region), finite_numbers([region["x"], region["y"]])
                visibility = 1 if HIDDEN in (region.get("meta") or {}).get("text", ()) else 2
                points.append(Point(place, name, x / 100, y / 100, visibility, region.get("parentID") or None))
            elif "x" in region or "points" in region or any(key.endswith("labels") for key in region):
                shapes.append((_label(region, place), region.get("parentID") or region.get("id")))
        except MALFORMED:
            findings.add(
                "error", "a region has no one label, or no usable coordinates", place, "Draw it again.", "region"
            )
    shapes = joined_parts(shapes)
    if point_names:
        attach_points(shapes, points, point_names, findings)
    return Annotation([label for label, _ in shapes], size, unreviewed=task.unreviewed)


def _label(region: Region, place: str) -> Label:
    """A rectangle turns clockwise about its top left corner, and an ellipse about its centre."""
    [name] = _names_in(region) if any(key.endswith("labels") for key in region) else [NAMELESS_CLASS]
    if "points" in region:
        outline = [value / 100 for value in finite_numbers([value for x, y in region["points"] for value in (x, y)])]
        if len(outline) < 6:
            raise ValueError
        return Label(place, name, enclosing_box(outline), [outline])
    sides = ("radiusX", "radiusY") if "radiusX" in region else ("width", "height")
    x, y, width, height = (value / 100 for value in finite_numbers([region[key] for key in ("x", "y", *sides)]))
    [degrees] = finite_numbers([region.get("rotation") or 0])
    if "radiusX" not in region and not degrees % 360:
        return Label(place, name, (x, y, x + width, y + height))
    # Turning must be done in square units, so x is in the image's heights.
    aspect = float(region["original_width"]) / float(region["original_height"] or "nan") if degrees % 360 else 1.0
    if "radiusX" in region:
        outline = ellipse(x * aspect, y, width * aspect, height, math.radians(degrees))
    else:
        offsets = (0, width * aspect, complex(width * aspect, height), 1j * height)
        corners = [complex(x * aspect, y) + offset * cmath.rect(1, math.radians(degrees)) for offset in offsets]
        outline = [value for corner in corners for value in (corner.real, corner.imag)]
    outline[::2] = finite_numbers([value / (aspect or math.nan) for value in outline[::2]])
    return Label(place, name, enclosing_box(outline), [outline], rotated="radiusX" not in region)
