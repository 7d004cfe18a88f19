"""Counting tracked objects, by the centres of their boxes: those that cross a line, and those in a polygon."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.polygons import holds_centres
from lookonce.geometry.types import Array

# An object has crossed once it is this share of its size beyond the line. One that trembles on it counts nothing.
MARGIN = 0.1
_STILL_PRESENT_SECONDS = 0.5  # so that a missed detection does not empty the polygon


class Moment(NamedTuple):
    """A frame's number and time."""

    frame: int
    seconds: float

    @property
    def rounded(self) -> tuple[int, float]:
        return self.frame, round(self.seconds, 3)


class Crossing(NamedTuple):
    """One track's crossing of the line, in the direction "in" or "out"."""

    track: int
    class_number: int
    direction: str
    passed: Moment  # when its centre was first beyond the line


@dataclass
class _TrackState:
    side: int  # 1 or -1: where it last was beyond the margin, or where it began
    position: Array  # along the line from its start, and across it
    passed: Moment | None = None  # when it last changed sides, if that was between the line's ends


class LineCounter:
    """Counts the tracks that cross the line between 2 × 2 `ends`.

    `in` is towards the right hand of someone who walks the line: downwards, where it runs from left to right.
    """

    def __init__(self, ends: Array) -> None:
        self._start = ends[0]
        along = ends[1] - ends[0]
        self._length = float(np.hypot(*along))
        self._axes = np.array([along, (-along[1], along[0])]) / self._length
        self._states: dict[int, _TrackState] = {}
        self.totals: Counter[tuple[int, str]] = Counter()  # by class and direction

    def update(self, objects: Instances, alive: set[int], now: Moment) -> list[Crossing]:
        """Take one frame's tracked objects, and return the new crossings. Ids not in `alive` are forgotten."""
        assert objects.ids is not None
        boxes = to_centre_size(objects.boxes)
        positions = (boxes[:, :2] - self._start) @ self._axes.T
        margins = MARGIN * boxes[:, 2:] @ np.abs(self._axes[1])
        crossings = []
        for track, number, position, margin in zip(
            objects.ids.tolist(), objects.classes.tolist(), positions, margins, strict=True
        ):
            along, across = position
            side = 1 if across >= 0 else -1
            state = self._states.setdefault(track, _TrackState(side, position))
            last_along, last_across = state.position
            if (last_across >= 0) != (across >= 0):
                crossed_at = along + (last_along - along) * across / (across - last_across)
                state.passed = now if 0 <= crossed_at <= self._length else None
            if side != state.side and abs(across) > margin:
                if state.passed:
                    crossings.append(Crossing(track, number, "in" if side > 0 else "out", state.passed))
                state.side = side
            state.position = position
        self._states = {track: state for track, state in self._states.items() if track in alive}
        self.totals.update((crossing.class_number, crossing.direction) for crossing in crossings)
        return crossings


class ZoneCounter:
    """Counts, by class, the tracks that are in a polygon of P × 2 `corners`, and those that have been."""

    def __init__(self, corners: Array) -> None:
        self._corners = corners
        self._inside: dict[int, tuple[int, float]] = {}  # by track: its class, and when it was last seen there
        self._visitors: set[int] = set()
        self.present: Counter[int] = Counter()
        self.visited: Counter[int] = Counter()  # each track once

    def update(self, objects: Instances, alive: set[int], seconds: float) -> list[int]:
        """Take one frame's tracked objects, and return the classes whose number in the polygon has changed."""
        assert objects.ids is not None
        inside = holds_centres(self._corners, objects.boxes)
        for track, number, is_inside in zip(objects.ids.tolist(), objects.classes.tolist(), inside, strict=True):
            self._inside.pop(track, None)
            if is_inside:
                self._inside[track] = number, seconds
                self.visited[number] += 0 if track in self._visitors else 1  # which lists the class in any case
                self._visitors.add(track)
        self._inside = {
            track: seen for track, seen in self._inside.items() if seconds - seen[1] <= _STILL_PRESENT_SECONDS
        }
        self._visitors &= alive
        before = self.present
        self.present = Counter(number for number, _ in self._inside.values())
        return sorted(
            number for number in before.keys() | self.present.keys() if before[number] != self.present[number]
        )
