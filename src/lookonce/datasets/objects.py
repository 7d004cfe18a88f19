"""Turning an image's labels, as they were written, into objects: checked, clipped, and in pixels."""

import math

import numpy as np

from lookonce.datasets.dataset import ANY_TASK
from lookonce.datasets.findings import Findings, Level
from lookonce.datasets.layout import MAX_CLASSES, Label, Layout
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import Mask, OutlineMask
from lookonce.geometry.matrices import box_corners
from lookonce.geometry.rotated import min_area_rectangle
from lookonce.geometry.run_lengths import decode_mask
from lookonce.geometry.types import Array, Shape
from lookonce.geometry.warping import visible_part

# How far a label may reach over the edge, as a share of the image.
_ROUNDING = 1e-5  # is clipped silently
_SLIGHTLY = 0.1  # is clipped with a note
_AT_MOST = 0.5  # is clipped with a warning, since a box around a half-seen object may come near it
_NEEDS = {
    "detect": "boxes",
    ANY_TASK: "boxes",
    "segment": "polygons or masks",
    "pose": "keypoints",
    "obb": "rotated boxes or polygons",
}


class ObjectBuilder:
    """Builds the objects of one split's images, and reports the labels that cannot be used."""

    def __init__(self, layout: Layout, task: str, findings: Findings) -> None:
        self._numbers = {name: number for number, name in enumerate(layout.names or [])}
        if layout.names is None:
            self._class_count = layout.stated_classes or MAX_CLASSES
        else:
            self._class_count = len(layout.names)
        self._in_fractions = layout.in_fractions
        self._task = task
        self._findings = findings
        self._keypoints = layout.keypoints
        self._kinds: set[str] = set()
        self._unknown_classes: list[tuple[int, str]] = []  # the class and the place of each
        self._furthest = (0.0, "")  # the largest coordinate so far, and its place

    def build(self, labels: list[Label], shape: Shape) -> Instances:
        """Return the objects of an image of this height and width, with boxes as x1, y1, x2, y2 in pixels."""
        height, width = shape
        limits = (1.0, 1.0) if self._in_fractions else (width, height)
        kept: list[Label] = []
        classes = []
        boxes = []
        seen = set()
        for label in labels:
            number = self._numbers[label.category] if isinstance(label.category, str) else label.category
            if number >= self._class_count:
                self._unknown_classes.append((number, label.place))
            identity = (number, label.box, label.crowd, *map(tuple, label.polygons), *label.keypoints)
            if label.box and not math.isfinite(sum(label.box)):
                self._findings.add("error", "a coordinate is not a finite number", label.place, "Correct it.", "label")
            elif identity in seen:
                self._findings.add("note", "exact duplicates of a label are left out", label.place, unit="label")
            elif self._serves_task(label) and (box := self._clipped_box(label, *limits)) and number < self._class_count:
                kept.append(label)
                classes.append(number)
                boxes.append(box)
            seen.add(identity)

        scale = np.array((width, height, width, height) if self._in_fractions else (1, 1, 1, 1), np.float64)
        corners = np.array(boxes, np.float64).reshape(-1, 4) * scale
        columns = self._other_columns(kept, corners, scale[:2], shape)
        places = object_column([label.place for label in kept])
        return Instances(corners, np.array(classes, np.int64), places=places, **columns)

    def finish(self, stray_classes: list[tuple[int, str]]) -> None:
        """Report what shows only in the split as a whole. `stray_classes` are from label files without an image."""
        if not self._in_fractions and 0 < self._furthest[0] <= 1 + _AT_MOST:
            remedy = "Multiply x and width by the image's width, and y and height by its height."
            self._findings.add("error", "coordinates are fractions, where pixels belong", self._furthest[1], remedy)
        self._report_unknown_classes("error", "class ids", self._unknown_classes)
        self._report_unknown_classes("warning", "class ids in label files without an image", stray_classes)
        if self._task == "detect" and (others := sorted(self._kinds - {"boxes"})):
            mixed = f"boxes and {' and '.join(others)} are mixed; " if "boxes" in self._kinds else ""
            self._findings.add("note", f"{mixed}the detector takes the upright box of the {' and '.join(others)}")

    def _report_unknown_classes(self, level: Level, subject: str, rows: list[tuple[int, str]]) -> None:
        count = self._class_count
        rows = sorted((row for row in rows if row[0] >= count), key=lambda row: -row[0])
        has = "one class, id 0" if count == 1 else f"{count:,} classes, ids 0 to {count - 1}"
        remedy = "Add the missing classes to `names` in the order of their ids, or correct the ids in these rows."
        for number, place in rows:
            cause = f"{subject} reach {rows[0][0]}, but `names` has {has}"
            self._findings.add(level, cause, f"{place}: class {number}", remedy, "row")

    def _serves_task(self, label: Label) -> bool:
        """Return whether a label has what the task needs, and report it if not."""
        outlined = bool(label.polygons or label.encoded_mask)
        kind = _kind_of(label)
        # COCO states a box beside every outline, so that nothing is derived.
        if not label.crowd:
            self._kinds.add(kind if label.area is None else "boxes")
        serves = {
            "detect": label.box is not None,
            ANY_TASK: label.box is not None,
            "segment": outlined or label.crowd,
            "pose": bool(self._keypoints and (label.keypoints or label.crowd or label.area is not None)),
            "obb": bool(label.polygons) or label.crowd,
            "classify": label.box is None,
        }[self._task]
        if not serves:
            if label.box is None:
                kind = "a class for the whole image"
            elif kind == "boxes":
                kind = "plain boxes"
            needer = "this" if self._task == ANY_TASK else f"the {self._task} task"
            cause = f"the labels are {kind}, but {needer} needs {_NEEDS.get(self._task, 'class folders')}"
            self._findings.add("error", cause, label.place, "Label them so, or choose another task.", "label")
        return serves

    def _clipped_box(self, label: Label, width: float, height: float) -> tuple[float, float, float, float] | None:
        """Return a label's box clipped to the image, or None if the label is left out."""
        if label.box is None:
            return 0, 0, width, height
        x1, y1, x2, y2 = label.box
        if max(x2, y2) > self._furthest[0]:
            self._furthest = (max(x2, y2), label.place)
        if 0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height:
            return label.box
        if x2 < x1 or y2 < y1:
            cause = "a width or height is negative"
            self._findings.add("error", cause, label.place, "Label the object again.", "label")
            return None
        reach = max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1)
        x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
        empty = x2 <= x1 or y2 <= y1
        if reach > (_SLIGHTLY if empty else _AT_MOST):
            remedy = "Check that they were made for this image, and that their numbers are in the format's order."
            self._findings.add("error", "labels lie far outside their image", label.place, remedy, "label")
            return None
        if empty:
            self._findings.add("note", "labels with no area are left out", label.place, unit="label")
            return None
        if reach > _SLIGHTLY:
            remedy = "That is right for half-seen objects. Otherwise, check the order of their numbers."
            cause = "labels reach well outside their image, and are clipped"
            self._findings.add("warning", cause, label.place, remedy, "label")
        elif reach > _ROUNDING:
            cause = "labels reach slightly outside their image, and are clipped"
            self._findings.add("note", cause, label.place, unit="label")
        return x1, y1, x2, y2

    def _other_columns(self, labels: list[Label], boxes: Array, scale: Array, shape: Shape) -> dict[str, Array]:
        """Return the fields of `Instances` beyond boxes and classes that these labels have."""
        columns: dict[str, Array] = {}
        if any(label.difficult for label in labels):
            columns["difficult"] = np.array([label.difficult for label in labels])
        if all(map(_is_plain_box, labels)):
            return columns
        outlines = [[np.reshape(part, (-1, 2)) * scale for part in label.polygons] for label in labels]
        if self._task == "obb" or all(label.rotated for label in labels):
            points = map(np.concatenate, _outlines_or_boxes(outlines, boxes))
            columns["rotated"] = np.array(list(map(min_area_rectangle, points)))
        if self._task == "segment":
            pairs = zip(labels, _outlines_or_boxes(outlines, boxes), strict=True)
            columns["masks"] = object_column([self._mask(label, parts, shape) for label, parts in pairs])
        elif self._task == ANY_TASK and any(label.encoded_mask for label in labels):
            pairs = zip(labels, _outlines_or_boxes(outlines, boxes), strict=True)
            columns["masks"] = object_column(
                [self._mask(label, parts, shape) if label.encoded_mask else None for label, parts in pairs]
            )
        if any(outlines):
            columns["polygons"] = object_column(
                [[_clipped_outline(part, shape) for part in parts] for parts in outlines]
            )
        if self._keypoints and (self._task == "pose" or any(label.keypoints for label in labels)):
            count = self._keypoints.count
            keypoints = np.zeros((len(labels), 3 * count))  # those that a label lacks are unlabelled
            for index, label in enumerate(labels):
                keypoints[index, : len(label.keypoints)] = label.keypoints
            columns["keypoints"] = np.reshape(keypoints, (len(labels), count, 3)) * np.array([*scale, 1])
            columns["sigmas"] = np.broadcast_to(self._keypoints.sigmas, (len(labels), count))
        if any(label.crowd for label in labels):
            columns["crowd"] = np.array([label.crowd for label in labels])
        if labels and all(label.area is not None for label in labels):
            columns["areas"] = np.array([label.area for label in labels])
        return columns

    def _mask(self, label: Label, parts: list[Array], shape: Shape) -> Mask:
        try:
            return decode_mask(label.encoded_mask, shape) if label.encoded_mask else OutlineMask(parts, shape)
        except (ValueError, TypeError, LookupError, OverflowError):
            cause = "a run-length mask is broken, or not of its image's size"
            self._findings.add("error", cause, label.place, "Export the file again.", "label")
            return OutlineMask(parts, shape)


def _kind_of(label: Label) -> str:
    if label.keypoints:
        return "poses"
    if label.rotated:
        return "rotated boxes"
    return "polygons" if label.polygons or label.encoded_mask else "boxes"


def _is_plain_box(label: Label) -> bool:
    return not (label.polygons or label.encoded_mask or label.keypoints or label.crowd or label.area is not None)


def _outlines_or_boxes(outlines: list[list[Array]], boxes: Array) -> list[list[Array]]:
    """Return each object's polygons, or its box as a polygon: a crowd region may have only a box."""
    return [parts or [box_corners(box)[0]] for parts, box in zip(outlines, boxes, strict=True)]


def _clipped_outline(outline: Array, shape: Shape) -> Array:
    part = visible_part(outline, shape)
    return part if len(part) else outline.clip(0, shape[::-1])
