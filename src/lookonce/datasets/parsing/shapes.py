"""What the readers of drawing tools share: curved shapes, and shapes that together make one object."""

import cmath
import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, box_outline, enclosing_box
from lookonce.datasets.parsing.annotations import Annotation

_ELLIPSE_CORNERS = 32


class Point(NamedTuple):
    """One keypoint that was drawn by itself."""

    place: str
    name: str
    x: float
    y: float
    visibility: int
    group: Hashable  # its object's, or None


def ellipse(x: float, y: float, radius_x: float, radius_y: float, radians: float = 0.0) -> list[float]:
    """Return a polygon for an ellipse around (x, y) that is turned clockwise."""
    outline = []
    for corner in range(_ELLIPSE_CORNERS):
        angle = corner * math.tau / _ELLIPSE_CORNERS
        offset = complex(radius_x * math.cos(angle), radius_y * math.sin(angle)) * cmath.rect(1, radians)
        outline += [x + offset.real, y + offset.imag]
    return outline


def joined_parts(shapes: Iterable[tuple[Label, Hashable]]) -> list[tuple[Label, Hashable]]:
    """Make one object of the polygons that have the same class and the same group, unless that is None."""
    joined = []
    wholes: dict[Hashable, Label] = {}
    for label, group in shapes:
        is_part = group is not None and label.polygons and not label.rotated
        whole = wholes.setdefault((label.category, group), label) if is_part else label
        if whole is label:
            joined.append((label, group))
        else:
            whole.polygons = [*whole.polygons, *label.polygons]
            whole.box = enclosing_box([value for polygon in whole.polygons for value in polygon])
    return joined


def attach_points(
    shapes: Sequence[tuple[Label, Hashable]], points: Sequence[Point], names: Sequence[str], findings: Findings
) -> None:
    """Give each shape a keypoint for each of `names`. A point without a group goes to the only box around it."""
    for label, _ in shapes:
        label.keypoints = [0.0] * 3 * len(names)
    for point in sorted(points, key=lambda point: point.group is None):
        start = 3 * names.index(point.name)  # a name that the file does not declare makes it invalid
        owners = [label for label, group in shapes if group == point.group and group is not None]
        owners = owners or [label for label, _ in shapes if _holds(label, point)]
        if len(owners := [label for label in owners if not label.keypoints[start + 2]]) == 1:
            owners[0].keypoints[start : start + 3] = point.x, point.y, point.visibility  # type: ignore[index]
        else:
            remedy = "If they are keypoints, group each with its object's box."
            findings.add("warning", "points that belong to no one object are left out", point.place, remedy, "point")


def _holds(label: Label, point: Point) -> bool:
    return label.box is not None and label.box[0] <= point.x <= label.box[2] and label.box[1] <= point.y <= label.box[3]


def with_level_boxes_rotated(annotations: Iterable[Annotation]) -> None:
    """Where some boxes are rotated, take the others for rotated ones at 0°, which tools save as plain boxes."""
    annotations = list(annotations)
    if any(label.rotated for annotation in annotations for label in annotation.labels):
        for annotation in annotations:
            annotation.labels = [
                replace(label, polygons=[box_outline(label.box)], rotated=True)
                if label.box and not (label.polygons or label.encoded_mask)
                else label
                for label in annotation.labels
            ]
