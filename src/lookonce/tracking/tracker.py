"""The tracker. It knows nothing of the model."""

import math
import os
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from lookonce.errors import UsageError
from lookonce.geometry import rotated
from lookonce.geometry.boxes import to_centre_size, to_corners
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.tracking import association, kalman
from lookonce.tracking.camera import CameraMotion
from lookonce.tracking.settings import TrackerSettings, read_settings

FRAMES_PER_SECOND = 30  # the unit of time in here
# A lost track is waited for by the evidence that it had, up to a limit; and for a few frames, however slow they are.
_PATIENCE, _PATIENCE_PER_EVIDENCE = 30, 2.9
_FEWEST_CHANCES, _LONGEST_STEP = 3, 30
# A new track gets its id at once from a sure detection, when the squares of its scores have added up, or at the latest
# after a streak of so many frames, each with a score that could start a track.
_SURE, _EVIDENCE, _MOST_FRAMES_WITHOUT_ID = 0.78, 2.4, 5
_SUSPECT_IOU = 0.5  # a track that starts so far on another may be a second box of that object
_CARRIED = 0.63  # the share of the others' surprise by which an unseen track is moved
_WEAK_OVERLAP = 0.27  # that a weak detection needs with its track
_LAST_RESORT = 0.01  # the least that a new track's match gains, as a share of its IoU
_MOST_CONVICTION = 15.0  # in a class: so much score for others is needed to change it
_TRACK = np.dtype(
    [(name, np.int64) for name in ("id", "class", "hits", "misses", "streak")]
    + [(name, np.float64) for name in ("unseen", "evidence", "score", "conviction", "angle")]
    + [(name, np.bool_) for name in ("suspect", "met_other_class")]
)


class Tracker:
    """Gives each object an id that lasts, from detections alone. Frames help where the camera moves."""

    def __init__(self, tracker: str | os.PathLike[str] | TrackerSettings = "tracktrack.yaml") -> None:
        self.settings = tracker if isinstance(tracker, TrackerSettings) else read_settings(tracker)
        self._tracks, self._states = np.zeros(0, _TRACK), kalman.started(np.zeros((0, 4)))
        self._camera, self._issued, self._is_first_frame = CameraMotion(), 0, True

    @property
    def alive(self) -> set[int]:
        """The ids that may still be seen again."""
        return set(self._tracks["id"].tolist()) - {0}

    def update(self, detections: Any, frame: Array | None = None, elapsed: float | None = None) -> Array:
        """From N × 6 (x1, y1, x2, y2, score, class) to M × 7 (x1, y1, x2, y2, id, score, class).

        Call it for every frame, also an empty one. `elapsed` is the seconds since the last; 1/30 if not given.
        """
        rows = np.array(detections, np.float64)
        if (rows.size and (rows.ndim != 2 or rows.shape[1] != 6)) or not np.isfinite(rows).all():
            raise UsageError(
                f"Detections are N × 6 finite numbers: x1, y1, x2, y2, score, class. These are {rows.shape}."
            )
        if elapsed is not None and not 0 <= elapsed < math.inf:
            raise UsageError(f"elapsed={elapsed} is not valid: give the seconds since the last frame.")
        if frame is not None and not _is_picture(frame):
            raise UsageError("A frame is height × width × 3 bytes, as cv2.imread returns them, or height × width.")
        rows = rows.reshape(-1, 6)
        tracked = self.follow(Instances(rows[:, :4], rows[:, 5].astype(np.int64), rows[:, 4]), frame, elapsed)
        return np.column_stack([tracked.boxes, tracked.ids, tracked.scores, tracked.classes])  # type: ignore[list-item]

    def follow(self, found: Instances, frame: Array | None = None, elapsed: float | None = None) -> Instances:
        """The objects that belong to a track, with its id and its class. An upright box becomes the filter's."""
        scores = np.asarray(found.scores)
        has_area = (found.boxes[:, 2:] - found.boxes[:, :2]).min(axis=1) > 0
        usable = np.flatnonzero(has_area & (scores >= self.settings.track_low_thresh))
        found, scores = found[usable], scores[usable]
        boxes = to_centre_size(found.boxes.astype(np.float64))
        if found.rotated is not None:
            boxes = np.reshape([rotated.regular(*box) for box in found.rotated.tolist()], (-1, 5))
        self._advance(1.0 if elapsed is None else elapsed * FRAMES_PER_SECOND)
        frame = None if self.settings.gmc_method == "none" else frame
        if frame is not None and (camera := self._camera.since_last(frame, found.boxes)) is not None:
            kalman.follow_camera(self._states, camera)

        matches = self._match(boxes, scores, found.classes)
        if frame is None:
            self._carry_along(boxes, matches)
        matches = np.append(matches, self._start(boxes, scores, found.classes, matches))
        matches = self._drop_second_boxes(boxes, found.classes, matches)
        self._absorb(boxes, scores, found.classes, matches)

        shown = np.flatnonzero((matches >= 0) & (self._tracks["id"] > 0))
        shown = shown[matches[shown].argsort()]
        tracked = replace(found[matches[shown]], ids=self._tracks["id"][shown], classes=self._tracks["class"][shown])
        if found.rotated is None:
            tracked = replace(tracked, boxes=to_corners(self._states[shown, kalman.PLACE]))
        return tracked

    def rescale(self, across: float, down: float) -> None:
        """Move the tracks into a frame that is so many times as wide and as high as the last."""
        kalman.rescale(self._states, across, down)

    def _advance(self, frames: float) -> None:
        tracks, buffer = self._tracks, self.settings.track_buffer
        tracks["unseen"] += np.where(tracks["misses"] == 0, min(frames, _LONGEST_STEP), frames)
        if buffer is None:
            patience = np.minimum(_PATIENCE_PER_EVIDENCE * tracks["evidence"], _PATIENCE)
            waited_for = tracks["unseen"] <= patience + _FEWEST_CHANCES * min(frames, _LONGEST_STEP)
        else:
            waited_for = tracks["misses"] <= buffer
        if not (kept := waited_for & ((tracks["id"] > 0) | (tracks["misses"] == 0))).all():
            self._tracks, self._states = tracks[kept], self._states[kept]
        kalman.predict(self._states, min(frames, _LONGEST_STEP), lost=self._tracks["misses"] > 0)

    def _match(self, boxes: Array, scores: Array, classes: Array) -> Array:
        """Strong and weak detections compete in one assignment, as in TrackTrack."""
        expected = self._states[:, kalman.PLACE]
        if boxes.shape[1] == 5:
            expected = np.column_stack([expected, self._tracks["angle"]])
        rows, columns, iou, closeness = association.overlaps(expected, boxes)
        # From here on, each array has a row for each pair of a track and a detection that intersect.
        tracks, expected, speeds = self._tracks[rows], expected[rows], self._states[rows, kalman.SPEED]
        boxes, scores, classes = boxes[columns], scores[columns], classes[columns]
        weak, is_new = scores < self.settings.track_high_thresh, tracks["id"] == 0
        costs = 1 - closeness + association.change_of_size(expected, boxes) + association.WEAK_DETECTION * weak
        costs += association.CHANGE_OF_SCORE * np.abs(tracks["score"] - scores)
        costs += association.change_of_direction(expected, speeds, tracks["unseen"], boxes)
        costs += association.OTHER_CLASS * (tracks["class"] != classes)
        costs += association.LOST_TRACK * (tracks["misses"] > 0) + association.NEW_TRACK * is_new
        # A new track knows no speed yet. However dear, it may take a detection that no other track touches.
        is_uncontested = is_new & (np.bincount(columns)[columns] == 1)
        costs = np.where(is_uncontested, np.minimum(costs, association.MAX_COST - _LAST_RESORT * iou), costs)
        needed = 1 - self.settings.match_thresh
        allowed = iou > np.where(weak, max(needed, _WEAK_OVERLAP), needed)
        return association.cheapest_matches(rows[allowed], columns[allowed], costs[allowed], len(self._tracks))

    def _carry_along(self, boxes: Array, matches: Array) -> None:
        """Where all matched tracks are surprised alike, the camera has moved, and has taken the unseen ones with it."""
        steady = (matches >= 0) & (self._tracks["misses"] == 0)
        if np.count_nonzero(steady) >= 3 and (unseen := matches < 0).any():
            surprises = boxes[matches[steady], :2] - self._states[steady, kalman.PLACE, :2]
            self._states[unseen, kalman.PLACE, :2] += _CARRIED * np.median(surprises, axis=0)

    def _start(self, boxes: Array, scores: Array, classes: Array, matches: Array) -> Array:
        """Add a track for each free detection that is not a second box of some object, and return those detections."""
        taken = np.zeros(len(boxes), bool)
        taken[matches[matches >= 0]] = True
        free = np.flatnonzero(~taken & (scores >= self.settings.new_track_thresh))
        if not len(free):
            return free
        free = free[np.argsort(-scores[free], kind="stable")]
        pairs = association.overlaps(boxes[free], boxes)
        close = pairs.iou > self.settings.tai_thr
        rivals: defaultdict[int, list[int]] = defaultdict(list)
        for row, column in zip(pairs.rows[close].tolist(), pairs.columns[close].tolist(), strict=True):
            rivals[row].append(column)
        for row, index in enumerate(free.tolist()):
            taken[index] = not any(taken[rival] for rival in rivals[row])
        started = free[taken[free]]
        tracks = np.zeros(len(started), _TRACK)
        tracks["class"] = classes[started]
        self._tracks = np.concatenate([self._tracks, tracks])
        self._states = np.concatenate([self._states, kalman.started(boxes[started, :4])])
        return started

    def _drop_second_boxes(self, boxes: Array, classes: Array, matches: Array) -> Array:
        """End the tracks that follow another track's object under a second class, and return the others' matches.

        Only a track that started on another object is suspected, so that two objects which meet keep their ids.
        """
        tracks, seen = self._tracks, np.flatnonzero(matches >= 0)
        watched = seen[tracks["suspect"][seen] | (tracks["hits"][seen] == 0)]
        if not len(watched):
            return matches
        pairs = association.overlaps(boxes[matches[watched]], boxes[matches[seen]])
        younger, older = watched[pairs.rows], seen[pairs.columns]  # tracks are in the order in which they started
        is_on_older = (older < younger) & (pairs.iou > _SUSPECT_IOU)
        is_on_other_class = is_on_older & (classes[matches[older]] != classes[matches[younger]])
        tracks["suspect"][younger[is_on_older]] = True
        tracks["met_other_class"][younger[is_on_other_class]] = True
        ended = younger[is_on_other_class & (pairs.iou > self.settings.tai_thr)]
        self._tracks, self._states = np.delete(tracks, ended), np.delete(self._states, ended, axis=0)
        return np.delete(matches, ended)

    def _absorb(self, boxes: Array, scores: Array, classes: Array, matches: Array) -> None:
        self._tracks["misses"] += 1
        seen = np.flatnonzero(matches >= 0)
        tracks, boxes, scores, classes = (
            self._tracks[seen],
            boxes[matches[seen]],
            scores[matches[seen]],
            classes[matches[seen]],
        )
        known = tracks["hits"] > 0
        self._states[seen[known]] = kalman.corrected(self._states[seen[known]], boxes[known, :4], scores[known])
        tracks["misses"], tracks["unseen"], tracks["score"], tracks["angle"] = 0, 0, scores, boxes[:, -1]
        tracks["hits"] += 1
        tracks["streak"] = np.where(scores >= self.settings.new_track_thresh, tracks["streak"] + 1, 0)
        tracks["evidence"] += scores**2
        conviction = tracks["conviction"] + np.where(tracks["class"] == classes, scores, -scores)
        tracks["class"] = np.where(conviction < 0, classes, tracks["class"])
        tracks["conviction"] = np.minimum(np.abs(conviction), _MOST_CONVICTION)

        if (length := self.settings.min_track_len) is None:
            is_evident = (tracks["evidence"] >= _EVIDENCE) | (scores >= _SURE) | self._is_first_frame
            proven = (is_evident & ~tracks["met_other_class"]) | (tracks["streak"] >= _MOST_FRAMES_WITHOUT_ID)
        else:
            proven = (tracks["hits"] >= length) | self._is_first_frame
        for index in np.flatnonzero(proven & (tracks["id"] == 0)):
            tracks["id"][index] = self._issued = self._issued + 1
        self._tracks[seen], self._is_first_frame = tracks, False


def _is_picture(frame: Any) -> bool:
    is_bytes = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size > 0
    return is_bytes and frame.ndim >= 2 and frame.shape[2:] in ((), (3,), (4,))
