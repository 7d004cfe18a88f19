"""The tracker of one stream of frames, with its trails, its counts and their files."""

from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookonce.geometry.boxes import clip, to_centre_size, to_corner_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array, Shape
from lookonce.media.loaded import LoadedImage
from lookonce.media.output import mark_partial
from lookonce.options.modes import TrackOptions
from lookonce.options.shapes import Shapes
from lookonce.prediction.continuity import Clock
from lookonce.results.overlay import Overlay
from lookonce.results.result import Result
from lookonce.support.files import append_text, write_whole
from lookonce.support.tables import csv_text, update_table
from lookonce.tracking.counting import Moment
from lookonce.tracking.guides import Guides, Row
from lookonce.tracking.tracker import Tracker

TRAIL_FRAMES = 30


class TrackedStream:
    """One video, live source or sequence of images that is being tracked."""

    def __init__(self, name: str, tracker: Tracker, *, is_file: bool) -> None:
        self.name = name
        self.tracker = tracker
        self.is_file = is_file
        self.counted_at: tuple[Shapes | None, Shapes | None] = (None, None)  # the options `line` and `zone`
        self.stem: Path | None = None  # what the paths of its files start with
        self.count_rows: list[Row] = []  # the titles, and each class's totals
        self._trails: dict[int, deque[tuple[float, float]]] = {}
        self._clock = Clock()
        self._files: dict[str, Path] = {}  # by their ending
        self._shape: Shape | None = None  # of the latest frame
        self._guides: Guides | None = None
        self._unfinished_names: dict[int, str] | None = None  # the class names, while there is something to finish

    @property
    def is_still_needed(self) -> bool:
        """Whether to keep it when the next video file begins: it may go on, or has counts to report."""
        return not self.is_file or bool(self.count_rows)

    def begin_records(self, options: TrackOptions, stem: Path, shape: Shape) -> None:
        """Start counting from zero in a frame of this shape, and start the files that the options ask for."""
        self.finish()
        self.counted_at = options.line, options.zone
        self.stem = stem
        self.count_rows = []
        self._guides = Guides(options, shape) if options.line or options.zone else None
        titles = self._guides.titles() if self._guides else {}
        self._files = {ending: Path(f"{stem}.{ending}") for ending in ("mot.txt", "counts.csv", *titles)}
        if options.save_mot:
            write_whole(self._files["mot.txt"], b"")
        for ending, row in titles.items():
            write_whole(self._files[ending], csv_text([row]).encode())

    def finish(self) -> None:
        """Write the visits that are still going on, so that their times are not lost."""
        names, self._unfinished_names = self._unfinished_names, None
        if self._guides and names and (rows := self._guides.last_rows(self._now, names)):
            self._append("events.csv", rows)

    def _append(self, ending: str, rows: list[Row]) -> None:
        self._files[ending] = update_table(self._files[ending], csv_text(rows), append=True)

    @property
    def _now(self) -> Moment:
        return Moment(self._clock.frame, self._clock.seconds)

    def mark_partial(self) -> None:
        """Rename its files as partial. Later calls with `persist=True` keep those names, since a frame is missing."""
        for ending, path in self._files.items():
            if not path.suffix.startswith(".partial"):
                self._files[ending] = mark_partial(path)

    def follow(self, image: LoadedImage, detections: Instances) -> Instances:
        """Take the next frame's detections, and return those that belong to a track, with their ids."""
        previous_seconds = self._clock.seconds
        elapsed = max(self._clock.advance(image) - previous_seconds, 0)
        if self._shape and self._shape != image.shape:
            self.tracker.rescale(*_scale_between(self._shape, image.shape))
            self._trails = {}
        self._shape = image.shape

        objects = self.tracker.follow(detections, image.pixels, elapsed)
        assert objects.ids is not None
        for track, centre in zip(objects.ids.tolist(), to_centre_size(objects.boxes)[:, :2].tolist(), strict=True):
            self._trails.setdefault(track, deque(maxlen=TRAIL_FRAMES)).append(centre)
        alive = self.tracker.alive
        self._trails = {track: trail for track, trail in self._trails.items() if track in alive}
        return objects if objects.rotated is not None else replace(objects, boxes=clip(objects.boxes, image.shape))

    def record(self, objects: Instances, result: Result, options: TrackOptions) -> None:
        """Count the objects that `follow` returned, write the files, and give the result its counts and overlay."""
        assert objects.ids is not None
        if options.save_mot:
            append_text(self._files["mot.txt"], _mot_text(self._clock.frame, objects))
        trails = {track: np.array(self._trails[track], np.float32) for track in objects.ids.tolist()}
        result.overlay = Overlay(trails, {}, {}, {})
        result.save_dir = str(self.stem.parent) if self.stem else None
        if self._guides:
            result.overlay = replace(self._count(self._guides, objects, result), trails=trails)

    def _count(self, guides: Guides, objects: Instances, result: Result) -> Overlay:
        """Update the counts, their files and the result, and return what to draw of them."""
        # Lines and zones keep their place in the image when its size changes.
        scale = _scale_between(guides.shape, result.orig_shape)
        in_first_frame = replace(objects, boxes=objects.boxes / np.tile(scale, 2))
        news = guides.update(in_first_frame, self.tracker.alive, self._now, result.names)
        self._unfinished_names = result.names
        for ending, rows in news.rows.items():
            self._append(ending, rows)
        totals = guides.totals(result.names)
        if (table := guides.table(totals)) != self.count_rows:
            self.count_rows = table
            update_table(self._files["counts.csv"], csv_text(table))
        result.counts = totals if guides.is_named else totals[""]
        result.events, result.dwell = news.events, guides.dwell(self._now)
        lines, zones = ({name: points * scale for name, points in own.items()} for own in (guides.lines, guides.zones))
        return Overlay({}, lines, zones, totals)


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
