"""The lines and zones of one stream, with their counts and events, and the rows of their files."""

from collections import defaultdict
from typing import Any, NamedTuple

from lookonce.geometry.instances import Instances
from lookonce.geometry.polygons import in_pixels, why_misplaced
from lookonce.geometry.types import Shape
from lookonce.options.modes import CountingOptions
from lookonce.options.shapes import by_name
from lookonce.results.events import Event
from lookonce.support.console import warn
from lookonce.tracking.counting import LineCounter, Moment, ZoneCounter
from lookonce.tracking.visits import Visit, Visits

Row = tuple[Any, ...]
Totals = dict[str, dict[str, int]]  # by class name, and then by "in", "out", "present" or "visited"


class News(NamedTuple):
    """What one frame has brought."""

    events: list[Event]
    rows: dict[str, list[Row]]  # by the ending of their file


class Guides:
    """Counts in the pixels of a frame of `shape`. Where any line or zone has a name, counts and rows give the names."""

    def __init__(self, options: CountingOptions, shape: Shape) -> None:
        self.shape = shape
        self.is_named = isinstance(options.line, dict) or isinstance(options.zone, dict)
        self.lines, self.zones = (
            {name: in_pixels(points, shape, shape) for name, points in by_name(shapes, unnamed).items()}
            for shapes, unnamed in ((options.line, "line"), (options.zone, "zone"))
        )
        for name, points in (*self.lines.items(), *self.zones.items()):
            if reason := why_misplaced(f"'{name}'", points, shape):
                warn(reason)
        self._lines = {name: LineCounter(ends) for name, ends in self.lines.items()}
        self._zones = {name: ZoneCounter(corners) for name, corners in self.zones.items()}
        self._visits = {name: Visits(corners) for name, corners in self.zones.items()}

    def titles(self) -> dict[str, Row]:
        """Return the first row of each file that grows, by its ending."""
        titles: dict[str, Row] = {}
        if self.lines:
            titles["crossings.csv"] = ("frame", "seconds", "id", "class", "direction", *self._naming("line"))
        if self.zones:
            titles["zone.csv"] = ("frame", "seconds", "class", "present", *self._naming("zone"))
        if titles:
            titles["events.csv"] = ("frame", "seconds", "id", "class", "event", "name", "direction", "dwell")
        return titles

    def _naming(self, name: str) -> Row:
        return (name,) if self.is_named else ()

    def update(self, objects: Instances, alive: set[int], now: Moment, names: dict[int, str]) -> News:
        """Take one frame's tracked objects. `alive` has the ids that may still be seen again."""
        events: list[Event] = []
        rows: dict[str, list[Row]] = defaultdict(list)
        for name, line in self._lines.items():
            for track, number, direction, passed in line.update(objects, alive, now):
                events.append(Event(*passed, track, names[number], "crossed", name, direction))
                rows["crossings.csv"].append((*now.rounded, track, names[number], direction, *self._naming(name)))
        for name, zone in self._zones.items():
            for number in zone.update(objects, alive, now.seconds):
                rows["zone.csv"].append((*now.rounded, names[number], zone.present[number], *self._naming(name)))
            begun, ended = self._visits[name].update(objects, alive, now)
            events += [_ending(visit, name, now, names) for visit in ended]
            events += [Event(*now, visit.track, names[visit.class_number], "entered", name) for visit in begun]
        if events:
            events.sort(key=lambda event: (event.frame, event.kind != "left"))
            rows["events.csv"] = list(map(_row, events))
        return News(events, rows)

    def last_rows(self, now: Moment, names: dict[int, str]) -> list[Row]:
        """Return the rows of `events.csv` for the visits that the end of the stream cuts short."""
        by_zone = self._visits.items()
        return [_row(_ending(visit, name, now, names)) for name, visits in by_zone for visit in visits.open.values()]

    def dwell(self, now: Moment) -> dict[str, dict[int, float]]:
        """Return the seconds of each visit that is going on, by zone and track."""
        return {
            name: {track: visit.seconds_until(now) for track, visit in visits.open.items()}
            for name, visits in self._visits.items()
        }

    def totals(self, names: dict[int, str]) -> dict[str, Totals]:
        """Return the counts by line or zone, or all under "" if they have no names."""
        if not self.is_named:
            return {"": _totals(self._lines.get("line"), self._zones.get("zone"), names)}
        return {name: _totals(self._lines.get(name), self._zones.get(name), names) for name in self.lines | self.zones}

    def table(self, totals: dict[str, Totals]) -> list[Row]:
        """Lay out `totals` as the rows of `counts.csv`, titles first."""
        kinds = [*(("in", "out") if self.lines else ()), *(("present", "visited") if self.zones else ())]
        rows = [(*self._naming("name"), "class", *kinds)]
        for name, by_class in totals.items():
            for class_name, counts in by_class.items():
                rows.append((*self._naming(name), class_name, *(counts.get(kind, "") for kind in kinds)))
        return rows


def _ending(visit: Visit, zone: str, now: Moment, names: dict[int, str]) -> Event:
    name, dwell = names[visit.class_number], visit.seconds_until(now)
    return Event(*visit.left or now, visit.track, name, "left" if visit.left else "remained", zone, dwell=dwell)


def _row(event: Event) -> Row:
    return event._replace(seconds=round(event.seconds, 3), dwell=event.dwell and round(event.dwell, 3))


def _totals(line: LineCounter | None, zone: ZoneCounter | None, names: dict[int, str]) -> Totals:
    """Return the counts by class name. Classes that share a name are added up."""
    counted: set[int] = set()
    if line:
        counted.update(number for number, _ in line.totals)
    if zone:
        counted.update(zone.visited)
    totals: Totals = {}
    for name in sorted({names[number] for number in counted}):
        numbers = [number for number in counted if names[number] == name]
        totals[name] = {}
        if line:
            totals[name]["in"] = sum(line.totals[number, "in"] for number in numbers)
            totals[name]["out"] = sum(line.totals[number, "out"] for number in numbers)
        if zone:
            totals[name]["present"] = sum(zone.present[number] for number in numbers)
            totals[name]["visited"] = sum(zone.visited[number] for number in numbers)
    return totals
