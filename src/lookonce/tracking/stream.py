"""The tracker of one stream of frames, with its trails, its counts and their files."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.geometry.boxes import clip, to_centre_size, to_corner_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array, Shape
from lookonce.media.loaded import DEFAULT_FPS, LoadedImage
from lookonce.media.output import mark_partial
from lookonce.options.modes import TrackOptions
from lookonce.results.overlay import Overlay
from lookonce.results.result import Result
from lookonce.support.files import append_text, write_whole
from lookonce.support.tables import csv_text
from lookonce.tracking.counting import LineCounter, ZoneCounter
from lookonce.tracking.tracker import Tracker

TRAIL_FRAMES = 30
_ENDINGS = ("mot.txt", "crossings.csv", "zone.csv", "counts.csv")

Points = tuple[float, ...]  # x1, y1, x2, y2 and so on


class TrackedStream:
    """One video, live source or sequence of images that is being tracked."""

    def __init__(self, name: str, tracker: Tracker, *, is_file: bool) -> None:
        self.name = name
        self.tracker = tracker
        self.is_file = is_file
        self.guides: tuple[Points | None, Points | None] = (None, None)  # the counting line and the zone
        self.stem: Path | None = None  # what the paths of its files start with
        self.count_rows: list[tuple[Any, ...]] = []  # the titles, and each class's totals
        self._trails: dict[int, deque[tuple[float, float]]] = {}
        self._frame = 0
        self._seconds = -1 / DEFAULT_FPS
        self._files: dict[str, Path] = {}  # by their ending
        self._shape: Shape | None = None  # of the latest frame
        self._guide_shape: Shape | None = None  # of the frame in whose pixels the line and the zone were given
        self._line: LineCounter | None = None
        self._zone: ZoneCounter | None = None

    @property
    def is_still_needed(self) -> bool:
        """Whether to keep it when the next video file begins: it may go on, or has counts to report."""
        return not self.is_file or bool(self.count_rows)

    def begin_records(self, options: TrackOptions, stem: Path) -> None:
        """Start counting from zero, and start the files that the options ask for."""
        self.guides = options.line, options.zone
        self.stem = stem
        self.count_rows = []
        self._guide_shape = None
        self._line = LineCounter(np.reshape(options.line, (2, 2))) if options.line else None
        self._zone = ZoneCounter(np.reshape(options.zone, (-1, 2))) if options.zone else None
        self._files = {ending: Path(f"{stem}.{ending}") for ending in _ENDINGS}
        if options.save_mot:
            write_whole(self._files["mot.txt"], b"")
        if options.line:
            write_whole(self._files["crossings.csv"], b"frame,seconds,id,class,direction\n")
        if options.zone:
            write_whole(self._files["zone.csv"], b"frame,seconds,class,present\n")

    def mark_partial(self) -> None:
        """Rename its files as partial. Later calls with `persist=True` keep those names, since a frame is missing."""
        for ending, path in self._files.items():
            if not path.suffix.startswith(".partial"):
                self._files[ending] = mark_partial(path)

    def follow(self, image: LoadedImage, detections: Instances) -> Instances:
        """Take the next frame's detections, and return those that belong to a track, with their ids."""
        previous_seconds = self._seconds
        if image.frame_info:
            self._frame = image.frame_info.number
            self._seconds = image.frame_info.seconds
        else:
            self._frame += 1
            self._seconds += 1 / DEFAULT_FPS
        if self._shape and self._shape != image.shape:
            self.tracker.rescale(*_scale_between(self._shape, image.shape))
            self._trails = {}
        self._shape = image.shape
        self._guide_shape = self._guide_shape or image.shape

        objects = self.tracker.follow(detections, image.pixels, max(self._seconds - previous_seconds, 0))
        assert objects.ids is not None
        for track, centre in zip(objects.ids.tolist(), to_centre_size(objects.boxes)[:, :2].tolist(), strict=True):
            self._trails.setdefault(track, deque(maxlen=TRAIL_FRAMES)).append(centre)
        alive = self.tracker.alive
        self._trails = {track: trail for track, trail in self._trails.items() if track in alive}
        return objects if objects.rotated is not None else replace(objects, boxes=clip(objects.boxes, image.shape))

    def record(self, objects: Instances, result: Result, options: TrackOptions) -> None:
        """Count the objects that `follow` returned, write the files, and give the result its counts and overlay."""
        assert objects.ids is not None and self._guide_shape
        if options.save_mot:
            append_text(self._files["mot.txt"], _mot_text(self._frame, objects))
        # The line and the zone keep their place in the image when its size changes.
        scale = _scale_between(self._guide_shape, result.orig_shape)
        self._count(replace(objects, boxes=objects.boxes / np.tile(scale, 2)), result.names)
        result.counts = self._totals(result.names)
        if self._line or self._zone:
            self._write_totals(result.counts)
        trails = {track: np.array(self._trails[track], np.float32) for track in objects.ids.tolist()}
        line, zone = self.guides
        result.overlay = Overlay(trails, _scaled(line, scale), _scaled(zone, scale))
        result.save_dir = str(self.stem.parent) if self.stem else None

    def _count(self, objects: Instances, names: dict[int, str]) -> None:
        if self._line and (crossings := self._line.update(objects, self.tracker.alive)):
            self._append("crossings.csv", ((track, names[number], way) for track, number, way in crossings))
        if self._zone and (changed := self._zone.update(objects, self.tracker.alive, self._seconds)):
            self._append("zone.csv", ((names[number], self._zone.present[number]) for number in changed))

    def _append(self, ending: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """Add rows to a CSV file, each after the current frame's number and time."""
        append_text(self._files[ending], csv_text((self._frame, round(self._seconds, 3), *row) for row in rows))

    def _totals(self, names: dict[int, str]) -> dict[str, dict[str, int]]:
        """Return the counts by class name. Classes that share a name are added up."""
        line, zone = self._line, self._zone
        counted: set[int] = set()
        if line:
            counted.update(number for number, _ in line.totals)
        if zone:
            counted.update(zone.visited)
        totals: dict[str, dict[str, int]] = {}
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

    def _write_totals(self, totals: dict[str, dict[str, int]]) -> None:
        """Rewrite the file of totals if they have changed."""
        titles = ["class"]
        if self._line:
            titles += ["in", "out"]
        if self._zone:
            titles += ["present", "visited"]
        rows = [tuple(titles), *((name, *counts.values()) for name, counts in totals.items())]
        if rows != self.count_rows:
            self.count_rows = rows
            write_whole(self._files["counts.csv"], csv_text(rows).encode())


def _mot_text(frame: int, objects: Instances) -> str:
    """Format one frame's tracked objects as MOTChallenge's lines, which count pixels from 1."""
    assert objects.ids is not None and objects.scores is not None
    boxes = to_corner_size(objects.boxes + 1)
    rows = zip(objects.ids.tolist(), boxes.tolist(), objects.scores.tolist(), strict=True)
    return "".join(
        f"{frame},{track},{x:.2f},{y:.2f},{width:.2f},{height:.2f},{score:.3f},-1,-1,-1\n"
        for track, (x, y, width, height), score in rows
    )


def _scale_between(before: Shape, after: Shape) -> Array:
    """Return the factors for x and for y that lead from one frame size to another."""
    return np.divide(after, before)[::-1]


def _scaled(points: Points | None, scale: Array) -> Points | None:
    return tuple((np.reshape(points, (-1, 2)) * scale).ravel()) if points else None
