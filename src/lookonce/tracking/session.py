"""The track mode: for each stream a tracker, its trails, its counts and their files."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.geometry.boxes import clip, to_centre_size, to_corner_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array, Shape
from lookonce.media.loaded import DEFAULT_FPS, LoadedImage
from lookonce.media.output import mark_partial
from lookonce.media.sources import Input
from lookonce.options.modes import TrackOptions
from lookonce.prediction.outputs import OutputFolders
from lookonce.prediction.predictor import Prediction
from lookonce.prediction.stream import Stage
from lookonce.results.overlay import Overlay
from lookonce.results.result import Result
from lookonce.support.console import format_table
from lookonce.support.files import append_text, write_whole
from lookonce.support.tables import csv_text
from lookonce.tracking.counting import LineCounter, ZoneCounter
from lookonce.tracking.settings import read_settings
from lookonce.tracking.tracker import Tracker

TRAIL_FRAMES = 30
_ENDINGS = ("mot.txt", "crossings.csv", "zone.csv", "counts.csv")


class TrackingSession(Stage):
    """Still images and arrays are the frames of one stream. Each video and each live source is its own."""

    def __init__(self, options: TrackOptions, folders: OutputFolders, task: str) -> None:
        self._options, self._folders, self._task = options, folders, task
        self._settings = read_settings(options.tracker, options.given_conf)
        self._streams: dict[str | None, _Stream] = {}
        self._latest: _Stream | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # a copy of a model starts its own tracks

    def continued(self, options: TrackOptions) -> "TrackingSession":
        """With the same tracks. Counts start anew where the line or the polygon has changed."""
        if options.tracker != self._options.tracker:
            return TrackingSession(options, self._folders, self._task)
        if options.given_conf != self._options.given_conf:
            self._settings = read_settings(options.tracker, options.given_conf)
            for stream in self._streams.values():
                stream.tracker.settings = self._settings
        self._options = options
        return self

    def __call__(self, prediction: Prediction[Input], result_of: Callable[[Instances], Result]) -> Result:
        picture, options = prediction.image, self._options
        key = picture.name if picture.frame_info else None
        is_live = bool(picture.frame_info and picture.frame_info.is_live)
        if picture.frame_info and not is_live and picture.frame_info.number == 1:
            # A file begins. Of those before it, only the counts are still needed.
            self._streams = {name: old for name, old in self._streams.items() if name != key and old.outlasts_a_file}
        if key not in self._streams:
            name = key or (str(Path(picture.name).parent) if prediction.item.found else "frames")
            self._streams[key] = _Stream(name, Tracker(self._settings), is_file=key is not None and not is_live)
        stream = self._latest = self._streams[key]
        if stream.guides != (options.line, options.zone) or (options.save_mot and stream.stem is None):
            stream.begin_records(
                options, self._folders.stream(stream.name, "records", options, self._task, is_live=is_live)
            )
        result = result_of(objects := stream.follow(picture, prediction.objects))
        stream.record(objects, result, options)
        return result

    def mark_partial(self) -> None:
        for key, stream in self._streams.items():
            is_live = key is not None and not stream.is_file
            if is_live or stream is self._latest:
                stream.mark_partial()

    def counts_table(self) -> str:
        rows = [(stream.name, *row) for stream in self._streams.values() for row in stream.count_rows[1:]]
        titles = next((stream.count_rows[0] for stream in self._streams.values() if stream.count_rows), None)
        return format_table(("source", *titles), rows, left=2) if titles else ""


class _Stream:
    def __init__(self, name: str, tracker: Tracker, *, is_file: bool) -> None:
        self.name, self.tracker, self.is_file = name, tracker, is_file
        self._trails: dict[int, deque[tuple[float, float]]] = {}
        self._frame, self._seconds = 0, -1 / DEFAULT_FPS
        self.guides: tuple[tuple[float, ...] | None, ...] = (None, None)
        self.stem: Path | None = None
        self._files: dict[str, Path] = {}  # by their ending
        self._shape: Shape | None = None  # of the latest frame
        self._guide_shape: Shape | None = None  # of the frame in whose pixels the line and the zone were given
        self._line: LineCounter | None = None
        self._zone: ZoneCounter | None = None
        self.count_rows: list[tuple[Any, ...]] = []

    @property
    def outlasts_a_file(self) -> bool:
        return not self.is_file or bool(self.count_rows)

    def begin_records(self, options: TrackOptions, stem: Path) -> None:
        self.guides, self.stem = (options.line, options.zone), stem
        self._line = LineCounter(np.reshape(options.line, (2, 2))) if options.line else None
        self._zone = ZoneCounter(np.reshape(options.zone, (-1, 2))) if options.zone else None
        self.count_rows, self._guide_shape = [], None
        self._files = {ending: Path(f"{stem}.{ending}") for ending in _ENDINGS}
        for wanted, ending, header in (
            (options.save_mot, "mot.txt", ""),
            (options.line, "crossings.csv", "frame,seconds,id,class,direction\n"),
            (options.zone, "zone.csv", "frame,seconds,class,present\n"),
        ):
            if wanted:
                write_whole(self._files[ending], header.encode())

    def mark_partial(self) -> None:
        """Later calls with `persist=True` go on under the new names, since a frame is missing."""
        self._files = {
            ending: path if path.suffix.startswith(".partial") else mark_partial(path)
            for ending, path in self._files.items()
        }

    def follow(self, picture: LoadedImage, found: Instances) -> Instances:
        frame_info, before = picture.frame_info, self._seconds
        self._frame, self._seconds = (
            (frame_info.number, frame_info.seconds) if frame_info else (self._frame + 1, before + 1 / DEFAULT_FPS)
        )
        if self._shape and self._shape != picture.shape:
            self.tracker.rescale(*_stretch(self._shape, picture.shape))
            self._trails = {}
        self._shape, self._guide_shape = picture.shape, self._guide_shape or picture.shape
        objects = self.tracker.follow(found, picture.pixels, max(self._seconds - before, 0))
        assert objects.ids is not None
        for track, centre in zip(objects.ids.tolist(), to_centre_size(objects.boxes)[:, :2].tolist(), strict=True):
            self._trails.setdefault(track, deque(maxlen=TRAIL_FRAMES)).append(centre)
        alive = self.tracker.alive
        self._trails = {track: trail for track, trail in self._trails.items() if track in alive}
        return objects if objects.rotated is not None else replace(objects, boxes=clip(objects.boxes, picture.shape))

    def record(self, objects: Instances, result: Result, options: TrackOptions) -> None:
        assert objects.ids is not None and objects.scores is not None and self._guide_shape
        tracks, when, names = objects.ids.tolist(), (self._frame, round(self._seconds, 3)), result.names
        if options.save_mot:
            boxes = to_corner_size(objects.boxes + 1)  # MOTChallenge counts pixels from 1
            rows = zip(tracks, boxes.tolist(), objects.scores.tolist(), strict=True)
            lines = (
                f"{self._frame},{track},{x:.2f},{y:.2f},{w:.2f},{h:.2f},{score:.3f},-1,-1,-1\n"
                for track, (x, y, w, h), score in rows
            )
            append_text(self._files["mot.txt"], "".join(lines))
        # The line and the zone keep their place in the picture when its size changes.
        stretch = _stretch(self._guide_shape, result.orig_shape)
        counted = replace(objects, boxes=objects.boxes / np.tile(stretch, 2))
        if self._line and (crossings := self._line.update(counted, self.tracker.alive)):
            append_text(
                self._files["crossings.csv"],
                csv_text((*when, track, names[number], way) for track, number, way in crossings),
            )
        if self._zone and (changed := self._zone.update(counted, self.tracker.alive, self._seconds)):
            append_text(
                self._files["zone.csv"],
                csv_text((*when, names[number], self._zone.present[number]) for number in changed),
            )
        result.counts = self._counts(names)
        if self._line or self._zone:
            titles = ("in", "out") * bool(self._line) + ("present", "visited") * bool(self._zone)
            count_rows = [("class", *titles), *((name, *counts.values()) for name, counts in result.counts.items())]
            if count_rows != self.count_rows:
                self.count_rows = count_rows
                write_whole(self._files["counts.csv"], csv_text(count_rows).encode())
        guides = (points and tuple(np.multiply(points, np.resize(stretch, len(points)))) for points in self.guides)
        result.overlay = Overlay({track: np.array(self._trails[track], np.float32) for track in tracks}, *guides)
        result.save_dir = str(self.stem.parent) if self.stem else None

    def _counts(self, names: dict[int, str]) -> dict[str, dict[str, int]]:
        line, zone, counts = self._line, self._zone, {}
        seen = {number for number, _ in (line.totals if line else ())} | set(zone.visited if zone else ())
        for name in sorted({names[number] for number in seen}):
            numbers = [number for number in seen if names[number] == name]
            counts[name] = (
                {way: sum(line.totals[number, way] for number in numbers) for way in ("in", "out")} if line else {}
            )
            if zone:
                counts[name] |= {
                    part: sum(getattr(zone, part)[number] for number in numbers) for part in ("present", "visited")
                }
        return counts


def _stretch(before: Shape, after: Shape) -> Array:
    """The factors for x and for y that lead from one frame size to another."""
    return np.divide(after, before)[::-1]
