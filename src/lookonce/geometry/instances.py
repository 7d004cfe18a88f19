"""The one container for objects: labels, augmented samples and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from lookonce.geometry.types import Array


@dataclass(frozen=True, slots=True)
class Instances:
    """N objects of one image, as columns of equal length, in that image's pixels."""

    boxes: Array  # N × 4: x1, y1, x2, y2
    classes: Array  # N integers
    scores: Array | None = None  # N, on predictions
    polygons: Array | None = None  # N objects, each a list of P × 2 outlines; empty where there is only a box
    encoded_masks: Array | None = None  # N objects, each COCO's run-length encoding or None
    keypoints: Array | None = None  # N × K × 3: x, y, and 0 (unlabelled), 1 (hidden) or 2 (visible)
    rotated: Array | None = None  # N × 5: centre x, centre y, width, height, radians clockwise on screen
    crowd: Array | None = None  # N flags: a region of many objects, neither a hit nor a miss
    areas: Array | None = None  # N, where the labels state the object's own area

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Array | slice) -> "Instances":
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return Instances(**{name: column[rows] for name, column in columns.items() if column is not None})

    def without_crowds(self) -> "Instances":
        return self if self.crowd is None else self[~self.crowd]

    @staticmethod
    def concatenate(parts: Sequence["Instances"]) -> "Instances":
        """Join the columns that all parts have."""
        columns = {field.name: [getattr(part, field.name) for part in parts] for field in fields(Instances)}
        return Instances(
            **{name: np.concatenate(column) for name, column in columns.items() if all(x is not None for x in column)}
        )
