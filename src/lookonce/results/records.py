"""Predicted objects as rows of a label file, and as plain data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lookonce.geometry.boxes import to_centre_size, to_fractions
from lookonce.geometry.instances import Instances
from lookonce.geometry.masks import joined_outline
from lookonce.geometry.rotated import corners
from lookonce.geometry.types import Array, Shape


def label_rows(objects: Instances, shape: Shape, with_scores: bool) -> list[str]:
    """Format objects as the lines of their task's YOLO label file. An empty mask has no polygon, and gives no line."""
    size = np.array(shape[::-1], np.float32)
    lines = []
    for index, box in enumerate(to_fractions(to_centre_size(objects.boxes), shape)):
        values = box
        if objects.masks is not None:
            values = (joined_outline(objects.masks[index].outlines()) / size).ravel()
        elif objects.rotated is not None:
            values = (corners(objects.rotated[index : index + 1]) / size).ravel()
        elif objects.keypoints is not None:
            points = objects.keypoints[index]
            values = np.append(box, np.hstack([points[:, :2] / size, points[:, 2:]]))
        if not len(values):
            continue
        fields = [str(objects.classes[index]), *(f"{value:g}" for value in values.tolist())]
        if with_scores and objects.scores is not None:
            fields.append(f"{objects.scores[index]:g}")
        if objects.ids is not None:
            fields.append(str(objects.ids[index]))
        lines.append(" ".join(fields))
    return lines


def records(objects: Instances, names: Mapping[int, str], size: Shape, decimals: int) -> list[dict[str, Any]]:
    """Describe each object as a dictionary, with its coordinates divided by `size` (height, width)."""

    def rounded(values: Array) -> Any:
        return values.astype(float).round(decimals).tolist()

    def columns(points: Array) -> dict[str, Any]:
        return {"x": rounded(points[:, 0] / size[1]), "y": rounded(points[:, 1] / size[0])}

    assert objects.scores is not None
    outlines = objects.boxes.reshape(-1, 2, 2) if objects.rotated is None else corners(objects.rotated)
    keys = [f"{axis}{at + 1}" for at in range(outlines.shape[1]) for axis in "xy"]
    boxes = rounded(outlines.reshape(-1, len(keys)) / np.array(size[::-1] * outlines.shape[1], outlines.dtype))
    entries = [
        {"name": names[number], "class": number, "confidence": score, "box": dict(zip(keys, box, strict=True))}
        for number, score, box in zip(objects.classes.tolist(), rounded(objects.scores), boxes, strict=True)
    ]
    for index, entry in enumerate(entries):
        if objects.ids is not None:
            entry["track_id"] = int(objects.ids[index])
        if objects.masks is not None:
            entry["segments"] = columns(joined_outline(objects.masks[index].outlines()))
        if objects.keypoints is not None:
            points = objects.keypoints[index]
            entry["keypoints"] = columns(points)
            if points.shape[1] > 2:
                entry["keypoints"]["visible"] = rounded(points[:, 2])
    return entries
