"""Reading CVAT's XML."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box, rotate_box
from lookonce.datasets.parsing.annotations import MODEL_LABELLED, Annotation
from lookonce.datasets.parsing.image_lookup import ImageLookup
from lookonce.datasets.parsing.shapes import Point, attach_points, ellipse, joined_parts, with_level_boxes_rotated
from lookonce.datasets.parsing.values import MALFORMED, class_name, finite_numbers, stated_shape
from lookonce.geometry.masks import PixelMask
from lookonce.geometry.run_lengths import encode_mask
from lookonce.geometry.types import Shape
from lookonce.media.images import MAX_PIXELS
from lookonce.support.documents import MEBIBYTE, read_xml

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

_MAX_BYTES = 512 * MEBIBYTE
_MOST_FRAMES = 1_000_000
_BY_A_PERSON = ("manual", "semi-auto")  # the `source` of a shape that was drawn or changed in CVAT


class _Image(NamedTuple):
    name: str
    shape: Shape | None
    elements: "list[Element]"


def read_annotations(file: str, findings: Findings) -> dict[str, Annotation]:
    root = read_xml(file, _MAX_BYTES)
    classes, points = _declared_labels(root)
    annotations: dict[str, Annotation] = {}
    for image in _images(root, file, findings):
        if image.name in annotations:
            findings.add("error", "images are labelled twice", f"{file}: {image.name}", "Rename one of them.", "image")
        annotations[image.name] = annotation = _annotation(image, file, points, findings)
        annotation.classes, annotation.points = classes, points
    with_level_boxes_rotated(annotations.values())
    return annotations


def _declared_labels(root: "Element") -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of the classes and those of the keypoints."""
    declared = {
        (label.findtext("name") or "").strip(): label.findtext("type") for label in root.iterfind("meta//labels/label")
    }
    classes = tuple(
        name for name, kind in declared.items() if name and kind not in ("points", "tag", "polyline", "cuboid")
    )
    return classes, tuple(name for name, kind in declared.items() if kind == "points")


def _images(root: "Element", file: str, findings: Findings) -> Iterator[_Image]:
    for image in root.iterfind("image"):
        name, subset = str(image.attrib["name"]), image.get("subset", "default")
        shape = stated_shape(image.get("height"), image.get("width"))
        yield _Image(name if subset == "default" else f"{subset}/{name}", shape, list(image))
    if root.find("track") is not None:
        yield from _frames(root, file, findings)


def _frames(root: "Element", file: str, findings: Findings) -> Iterator[_Image]:
    """Split a video's tracks by frame. CVAT writes a shape for every frame, and names its image `frame_000012`."""
    if root.find("meta/project") is not None or root.find("image") is not None:
        raise ValueError("the tracks are of several videos. Export it as CVAT for images")
    by_frame = defaultdict(list)
    spans = []  # from each visible shape to its track's next
    for track in root.iterfind("track"):
        shapes = sorted(track, key=lambda shape: int(shape.attrib["frame"]))
        for shape, following in zip(shapes, [*shapes[1:], shapes[-1]], strict=True):
            if shape.get("outside") != "1":
                shape.attrib.update({key: track.get(key, "") for key in ("label", "group_id", "source")})
                by_frame[int(shape.attrib["frame"])].append(shape)
                spans.append(range(int(shape.attrib["frame"]) + 1, int(following.attrib["frame"])))
    lookup = ImageLookup(Path(file))
    last = min(max(int(root.findtext("meta//stop_frame") or 0), *by_frame, 0), _MOST_FRAMES)
    present = by_frame.keys() | {frame for frame in range(last + 1) if lookup.find(f"frame_{frame:06}")}
    if skipped := next((frame for span in spans for frame in span[:_MOST_FRAMES] if frame in present), None):
        cause = "a track has only its key frames"
        findings.add("error", cause, f"{file}: frame {skipped}", "Export it from CVAT, which fills the others in.")
    size = stated_shape(root.findtext("meta//original_size/height"), root.findtext("meta//original_size/width"))
    for frame in sorted(present):
        yield _Image(f"frame_{frame:06}", size, by_frame[frame])


def _annotation(image: _Image, file: str, point_names: tuple[str, ...], findings: Findings) -> Annotation:
    shapes: list[tuple[Label, Hashable]] = []
    points: list[Point] = []
    is_marked = any(element.tag == "tag" and element.get("label") == MODEL_LABELLED for element in image.elements)
    boxed_groups = {element.get("group_id") for element in image.elements if element.tag == "box"}
    for number, element in enumerate(image.elements, start=1):
        place = f"{file}: {image.name}, shape {number}"
        group: Hashable = None if element.get("group_id") in (None, "", "0") else element.get("group_id")
        try:
            if element.tag == "skeleton":  # which has no box, unless it is grouped with one
                has_box = group is not None and group in boxed_groups
                own = [
                    point
                    for part in element.iterfind("points")
                    for point in _point(part, place, group if has_box else place)
                ]
                points += own
                if own and not has_box:
                    box = enclosing_box([value for point in own for value in (point.x, point.y)])
                    shapes.append((Label(place, class_name(element.get("label")), box), place))
            elif (
                element.tag == "points" and element.get("label") in point_names and ";" not in element.get("points", "")
            ):
                points += _point(element, place, group)
            elif element.tag in ("points", "polyline", "cuboid"):
                remedy = "Draw a rectangle or a polygon for each that is an object."
                findings.add("warning", "points, lines and cuboids are left out", place, remedy, "shape")
            elif element.tag != "tag":
                shapes.append((_label(element, place, image.shape), group))
        except MALFORMED:
            findings.add("error", "a shape has no label, or no usable coordinates", place, "Draw it again.", "shape")
    shapes = joined_parts(shapes)
    if point_names or points:
        attach_points(shapes, points, point_names, findings)
    was_touched = any(element.get("source") in _BY_A_PERSON and element.tag != "tag" for element in image.elements)
    return Annotation([label for label, _ in shapes], image.shape, unreviewed=is_marked and not was_touched)


def _point(element: "Element", place: str, group: Hashable) -> list[Point]:
    """Read a keypoint, or none where it is marked as outside."""
    x, y = _coordinates(element)
    visibility = 1 if element.get("occluded") == "1" else 2
    return (
        []
        if element.get("outside") == "1"
        else [Point(place, class_name(element.get("label")), x, y, visibility, group)]
    )


def _coordinates(element: "Element") -> list[float]:
    pairs = (pair.split(",") for pair in str(element.attrib["points"]).strip("; ").split(";"))
    return finite_numbers([value for x, y in pairs for value in (x, y)])


def _label(element: "Element", place: str, shape: Shape | None) -> Label:
    def numbers(*keys: str) -> list[float]:
        return finite_numbers([element.attrib[key] for key in keys])

    name, [degrees] = class_name(element.get("label")), finite_numbers([element.get("rotation", 0)])
    if element.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return rotate_box(Label(place, name, (x1, y1, x2, y2)), degrees)
    if element.tag == "mask" and shape:
        mask = _mask(str(element.attrib["rle"]), *map(int, numbers("left", "top", "width", "height")), shape=shape)
        return Label(place, name, mask.window, encoded_mask=encode_mask(mask, shape))
    if element.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        outline = ellipse(x, y, radius_x, radius_y, math.radians(degrees))
    elif element.tag != "polygon" or len(outline := _coordinates(element)) < 6:
        raise ValueError
    return Label(place, name, enclosing_box(outline), [outline])


def _mask(encoded: str, left: int, top: int, width: int, height: int, *, shape: Shape) -> PixelMask:
    """Decode the lengths of alternating runs of 0 and 1, row by row through the mask's own box."""
    runs = np.array(re.split(r",\s*", encoded.strip()), np.int64)
    if min(left, top, runs.min()) < 0 or runs.sum() != width * height or shape[0] * shape[1] > MAX_PIXELS:
        raise ValueError
    if left + width > shape[1] + 1 or top + height > shape[0] + 1:
        raise ValueError
    flags = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
    return PixelMask(flags[: shape[0] - top, : shape[1] - left], left, top)
