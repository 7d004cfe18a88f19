"""Counting tracked objects, by the centres of their boxes: those that cross a line, and those in a polygon."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array

# An object has crossed once it is this share of its size beyond the line. One that trembles on it counts nothing.
_MARGIN = 0.1
_STILL_PRESENT_SECONDS = 0.5  # so that a missed detection does not empty the polygon


class Crossing(NamedTuple):
    track: int
    class_number: int
    direction: str


@dataclass
class _Passage:
    side: int  # where it last was beyond the margin, or where it began
    place: Array
    through: bool = False  # whether it last passed between the line's ends, and not around them


class LineCounter:
    """`in` is towards the right hand of someone who walks the line: downwards, where it runs from left to right."""

    def __init__(self, ends: Array) -> None:
        self._start, along = ends[0], ends[1] - ends[0]
        self._length = float(np.hypot(*along))
        self._axes = np.array([along, (-along[1], along[0])]) / self._length
        self._passages: dict[int, _Passage] = {}
        self.totals: Counter[tuple[int, str]] = Counter()  # by class and direction

    def update(self, objects: Instances, alive: set[int]) -> list[Crossing]:
        assert objects.ids is not None
        boxes, crossings = to_centre_size(objects.boxes), []
        places, margins = (boxes[:, :2] - self._start) @ self._axes.T, _MARGIN * boxes[:, 2:] @ np.abs(self._axes[1])
        for track, number, place, margin in zip(
            objects.ids.tolist(), objects.classes.tolist(), places, margins, strict=True
        ):
            side = 1 if place[1] >= 0 else -1
            passage = self._passages.setdefault(track, _Passage(side, place))
            if (passage.place[1] >= 0) != (place[1] >= 0):
                meeting = place[0] + (passage.place[0] - place[0]) * place[1] / (place[1] - passage.place[1])
                passage.through = 0 <= meeting <= self._length
            if side != passage.side and abs(place[1]) > margin:
                crossings += [Crossing(track, number, "in" if side > 0 else "out")] * bool(passage.through)
                passage.side = side
            passage.place = place
        self._passages = {track: passage for track, passage in self._passages.items() if track in alive}
        self.totals.update(crossing[1:] for crossing in crossings)
        return crossings


class ZoneCounter:
    def __init__(self, corners: Array) -> None:
        self._corners = corners.astype(np.float32)
        self._inside: dict[int, tuple[int, float]] = {}  # by track: its class, and when it was last seen there
        self._visitors: set[int] = set()
        self.present: Counter[int] = Counter()
        self.visited: Counter[int] = Counter()  # each track once

    def update(self, objects: Instances, alive: set[int], seconds: float) -> list[int]:
        """The classes whose number in the polygon has changed."""
        assert objects.ids is not None
        centres = to_centre_size(objects.boxes)[:, :2].tolist()
        for track, number, centre in zip(objects.ids.tolist(), objects.classes.tolist(), centres, strict=True):
            self._inside.pop(track, None)
            if cv2.pointPolygonTest(self._corners, centre, False) >= 0:
                self._inside[track] = number, seconds
                self.visited[number] += track not in self._visitors
                self._visitors.add(track)
        self._inside = {
            track: seen for track, seen in self._inside.items() if seconds - seen[1] <= _STILL_PRESENT_SECONDS
        }
        self._visitors &= alive
        before, self.present = self.present, Counter(number for number, _ in self._inside.values())
        return sorted(
            number for number in before.keys() | self.present.keys() if before[number] != self.present[number]
        )
