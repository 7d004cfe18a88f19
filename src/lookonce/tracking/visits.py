"""Times the visits of tracked objects to a polygon."""

import math
from dataclasses import dataclass

from lookonce.geometry.instances import Instances
from lookonce.geometry.polygons import depths
from lookonce.geometry.types import Array
from lookonce.tracking.counting import MARGIN, Moment

_OUTSIDE_SECONDS = 1.0  # after which an object has left, however near the edge it stays


@dataclass
class Visit:
    """One track's stay. It lasts through missed frames, and while the object trembles on the edge."""

    track: int
    class_number: int
    entered: Moment
    left: Moment | None = None  # since when it has not been seen inside

    def seconds_until(self, now: Moment) -> float:
        return (self.left or now).seconds - self.entered.seconds


class Visits:
    """The visits to a polygon of P × 2 `corners` that are going on, by track."""

    def __init__(self, corners: Array) -> None:
        self._corners = corners
        self.open: dict[int, Visit] = {}
        self._latest: Moment | None = None
        self._period = math.inf  # the seconds between the two latest frames

    def update(self, objects: Instances, alive: set[int], now: Moment) -> tuple[list[Visit], list[Visit]]:
        """Take one frame's tracked objects, and return the visits that have begun and those that have ended."""
        assert objects.ids is not None
        margins = MARGIN * (objects.boxes[:, 2:] - objects.boxes[:, :2]).min(axis=1)
        begun, ended = [], self.open.keys() - alive
        due = self._due(now)
        for visit in self.open.values():
            visit.left = visit.left or due
        for track, number, depth, margin in zip(
            objects.ids.tolist(), objects.classes.tolist(), depths(self._corners, objects.boxes), margins, strict=True
        ):
            if depth >= 0 and track not in self.open:
                begun.append(self.open.setdefault(track, Visit(track, number, now)))
            elif depth >= 0:
                self.open[track].class_number, self.open[track].left = number, None
            elif track in self.open:
                outside_since = self.open[track].left or now
                if depth < -margin or now.seconds - outside_since.seconds > _OUTSIDE_SECONDS:
                    ended.add(track)
        return begun, [self.open.pop(track) for track in sorted(ended)]

    def _due(self, now: Moment) -> Moment:
        """Return `now` or, after an outage of the camera, when this frame should have come."""
        latest, usual = self._latest or now, self._period
        self._latest, self._period = now, (now.seconds - latest.seconds) or math.inf
        is_outage = now.seconds - latest.seconds > 3 * usual + _OUTSIDE_SECONDS
        return Moment(now.frame, latest.seconds + usual) if is_outage else now
