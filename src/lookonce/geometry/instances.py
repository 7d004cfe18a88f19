"""The one container for objects: labels, augmented samples and predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from lookonce.geometry.types import Array


def object_column(values: Sequence[Any]) -> Array:
    """Make a one-dimensional array of Python objects, also of lists or arrays."""
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True, slots=True)
class Instances:
    """N objects of one image, as columns of equal length, in that image's pixels."""

    boxes: Array  # N × 4: x1, y1, x2, y2
    classes: Array  # N integers
    scores: Array | None = None  # N, on predictions
    polygons: Array | None = None  # N objects, each a list of P × 2 outlines; empty where there is only a box
    masks: Array | None = None  # N objects, each a `Mask`
    # N × K × 3: x, y, and 0 (unlabelled), 1 (hidden) or 2 (visible). A prediction has a probability there, or nothing.
    keypoints: Array | None = None
    sigmas: Array | None = None  # N × K: how far each keypoint may stray, as a share of the object's size
    rotated: Array | None = None  # N × 5: centre x, centre y, width, height, radians clockwise on screen
    probabilities: Array | None = None  # N × classes, where the one object is the whole image
    ids: Array | None = None  # N integers, on tracked objects
    crowd: Array | None = None  # N flags: a region of many objects, neither a hit nor a miss
    difficult: Array | None = None  # N flags: VOC's and DOTA's objects that are trained on, but not scored
    areas: Array | None = None  # N, where the labels state the object's own area
    places: Array | None = None  # N texts, on labels: the file, and the line or annotation in it

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Array | slice) -> "Instances":
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return Instances(**{name: column[rows] for name, column in columns.items() if column is not None})

    @property
    def is_crowd(self) -> Array:
        """N flags for the crowd regions, all false where the column is absent."""
        return np.zeros(len(self), bool) if self.crowd is None else self.crowd

    @property
    def is_ignored(self) -> Array:
        """N flags for the labels that scoring counts neither as found nor as missed."""
        return self.is_crowd if self.difficult is None else self.is_crowd | self.difficult

    def for_training(self, columns: Sequence[str]) -> "Instances":
        """Drop the crowd regions, and all columns but the boxes, classes, polygons and those named."""
        part = Instances(self.boxes, self.classes, **{name: getattr(self, name) for name in ("polygons", *columns)})
        return part if self.crowd is None else part[~self.crowd]

    def extended(self, more: "Instances") -> "Instances":
        """Append objects. Where only one side has outlines, masks, keypoints or flags, the other gets blanks."""
        sides = [self, more]
        for name in ("polygons", "masks", "keypoints", "crowd", "difficult"):
            for index, side in enumerate(sides):
                if getattr(side, name) is None and (other := getattr(sides[1 - index], name)) is not None:
                    blanks = np.zeros((len(side), *other.shape[1:]), other.dtype)
                    if other.dtype == object:
                        blanks = object_column([[] if name == "polygons" else None for _ in range(len(side))])
                    sides[index] = replace(side, **{name: blanks})
        return Instances.concatenate(sides)

    @staticmethod
    def concatenate(parts: Sequence["Instances"]) -> "Instances":
        """Join the columns that all parts with objects have."""
        parts = [part for part in parts if len(part)] or parts[:1]
        joined = {}
        for field in fields(Instances):
            columns = [getattr(part, field.name) for part in parts]
            if all(column is not None for column in columns):
                joined[field.name] = np.concatenate(columns)
        return Instances(**joined)
