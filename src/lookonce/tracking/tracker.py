"""A multi-object tracker that works from detections alone, and knows nothing of the model."""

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

FRAMES_PER_SECOND = 30  # time is counted in frames of this rate
_LONGEST_STEP = 30  # the most frames that the filter predicts at once
# A lost track is kept for a time in proportion to its evidence, up to a limit, and for a few more updates.
_MAX_LOST_FRAMES = 30
_LOST_FRAMES_PER_EVIDENCE = 2.9
_EXTRA_LOST_UPDATES = 3
# A new track is confirmed, and gets its id, by one high score, by enough evidence, or at the latest by a streak.
_CONFIRMING_SCORE = 0.78
_CONFIRMING_EVIDENCE = 2.4
_CONFIRMING_STREAK = 5
_SUSPECT_IOU = 0.5  # a track that starts with this IoU with another may be a duplicate of it
_SHARED_INNOVATION = 0.63  # the share of the matched tracks' median innovation by which an unmatched one is moved
_WEAK_IOU = 0.27  # that a weak detection needs with its track
_LAST_RESORT = 0.01  # the least that a new track's match gains, as a share of its IoU
_MAX_CLASS_VOTES = 15.0  # so that this much score for other classes always changes a track's class
_TRACK = np.dtype(
    [
        ("id", np.int64),  # 0 until the track is confirmed
        ("class", np.int64),
        ("hits", np.int64),  # the updates in which it was matched
        ("misses", np.int64),  # the updates since its last match
        ("streak", np.int64),  # the latest matches in a row whose score could start a track
        ("unseen", np.float64),  # the time since its last match
        ("evidence", np.float64),  # the sum of its squared scores
        ("score", np.float64),
        ("class_votes", np.float64),  # the scores for its class, less those for others
        ("angle", np.float64),  # of a rotated box
        ("suspect", np.bool_),  # whether it started on another track
        ("met_other_class", np.bool_),  # whether it has since been on a track of another class
    ]
)


class Tracker:
    """Gives each detected object an id that lasts from frame to frame.

    `YOLO.track` makes one for each stream. Use it alone to track the detections of any model.

    Args:
        tracker: "tracktrack.yaml" or "botsort.yaml"; "bytetrack.yaml", which is the same without camera motion
            compensation; or the path of a tracker file of your own.

    Raises:
        LookonceError: If the file is missing, or has an unknown key or an invalid value.

    Example:
        >>> tracker = Tracker()
        >>> for result in model("street.mp4", stream=True, conf=0.15):
        ...     tracks = tracker.update(result.boxes.data, result.orig_img)
        ...     for x1, y1, x2, y2, track_id, score, class_number in tracks:
        ...         print(int(track_id), x1, y1, x2, y2)
    """

    def __init__(self, tracker: str | os.PathLike[str] | TrackerSettings = "tracktrack.yaml") -> None:
        self.settings = tracker if isinstance(tracker, TrackerSettings) else read_settings(tracker)
        self._tracks = np.zeros(0, _TRACK)
        self._states = kalman.initiate(np.zeros((0, 4)))
        self._camera = CameraMotion()
        self._last_id = 0
        self._is_first_frame = True

    @property
    def alive(self) -> set[int]:
        """The ids of the tracks that may still be seen again, lost ones included."""
        return set(self._tracks["id"].tolist()) - {0}

    def update(self, detections: Any, frame: Array | None = None, elapsed: float | None = None) -> Array:
        """Match one frame's detections to the tracks. Call it for every frame, also one without detections.

        Args:
            detections: N × 6: x1, y1, x2, y2 in the frame's pixels, score and class.
            frame: The frame as height × width × 3 BGR bytes, or grey. With it, the camera's motion is compensated.
            elapsed: The seconds since the last frame. By default 1/30.

        Returns:
            M × 7: x1, y1, x2, y2, id, score and class, for the detections that belong to a confirmed track, in their
            order. Boxes are smoothed by the Kalman filter, ids count from 1, and the class is the track's.

        Raises:
            UsageError: If an argument has the wrong shape, or a value that is not finite.
        """
        rows = np.array(detections, np.float64)
        if (rows.size and (rows.ndim != 2 or rows.shape[1] != 6)) or not np.isfinite(rows).all():
            raise UsageError(
                f"Detections are N × 6 finite numbers: x1, y1, x2, y2, score, class. These are {rows.shape}."
            )
        if elapsed is not None and not 0 <= elapsed < math.inf:
            raise UsageError(f"elapsed={elapsed} is not valid: give the seconds since the last frame.")
        if frame is not None and not _is_image(frame):
            raise UsageError("A frame is height × width × 3 bytes, as cv2.imread returns them, or height × width.")
        rows = rows.reshape(-1, 6)
        tracked = self.follow(Instances(rows[:, :4], rows[:, 5].astype(np.int64), rows[:, 4]), frame, elapsed)
        return np.column_stack([tracked.boxes, tracked.ids, tracked.scores, tracked.classes])  # type: ignore[list-item]

    def follow(self, detections: Instances, frame: Array | None = None, elapsed: float | None = None) -> Instances:
        """Do what `update` does for `Instances`, which keep their masks, keypoints and rotated boxes.

        Axis-aligned boxes are replaced by the filter's, and rotated ones stay as they were detected.
        """
        scores = np.asarray(detections.scores)
        has_area = (detections.boxes[:, 2:] - detections.boxes[:, :2]).min(axis=1) > 0
        usable = np.flatnonzero(has_area & (scores >= self.settings.track_low_thresh))
        detections, scores = detections[usable], scores[usable]
        if not len(detections) and not len(self._tracks):  # a fixed camera's usual frame
            self._is_first_frame = False
            return replace(detections, ids=np.zeros(0, np.int64))
        boxes = to_centre_size(detections.boxes.astype(np.float64))
        if detections.rotated is not None:
            boxes = np.reshape([rotated.regular(*box) for box in detections.rotated.tolist()], (-1, 5))
        self._predict(1.0 if elapsed is None else elapsed * FRAMES_PER_SECOND)
        frame = None if self.settings.gmc_method == "none" else frame
        if frame is not None and (camera := self._camera.since_last(frame, detections.boxes)) is not None:
            kalman.follow_camera(self._states, camera)

        matches = self._match(boxes, scores, detections.classes)
        if frame is None:
            self._move_unmatched(boxes, matches)
        matches = np.append(matches, self._start_tracks(boxes, scores, detections.classes, matches))
        matches = self._drop_duplicates(boxes, detections.classes, matches)
        self._update_matched(boxes, scores, detections.classes, matches)

        shown = np.flatnonzero((matches >= 0) & (self._tracks["id"] > 0))
        shown = shown[matches[shown].argsort()]
        tracked = replace(
            detections[matches[shown]], ids=self._tracks["id"][shown], classes=self._tracks["class"][shown]
        )
        if detections.rotated is None:
            tracked = replace(tracked, boxes=to_corners(self._states[shown, kalman.POSITION]))
        return tracked

    def rescale(self, scale_x: float, scale_y: float) -> None:
        """Move the tracks into a frame that is `scale_x` times as wide and `scale_y` times as high as the last."""
        kalman.rescale(self._states, scale_x, scale_y)

    def _predict(self, frames: float) -> None:
        """End the tracks that have been lost for too long, and advance the others by a number of frames."""
        tracks = self._tracks
        buffer = self.settings.track_buffer
        tracks["unseen"] += np.where(tracks["misses"] == 0, min(frames, _LONGEST_STEP), frames)
        if buffer is None:
            patience = np.minimum(_LOST_FRAMES_PER_EVIDENCE * tracks["evidence"], _MAX_LOST_FRAMES)
            waited_for = tracks["unseen"] <= patience + _EXTRA_LOST_UPDATES * min(frames, _LONGEST_STEP)
        else:
            waited_for = tracks["misses"] <= buffer
        kept = waited_for & ((tracks["id"] > 0) | (tracks["misses"] == 0))  # one miss ends an unconfirmed track
        if not kept.all():
            self._tracks, self._states = tracks[kept], self._states[kept]
        kalman.predict(self._states, min(frames, _LONGEST_STEP), lost=self._tracks["misses"] > 0)

    def _match(self, boxes: Array, scores: Array, classes: Array) -> Array:
        """Return each track's detection, or -1. Strong and weak ones compete in one assignment, as in TrackTrack."""
        expected = self._states[:, kalman.POSITION]
        if boxes.shape[1] == 5:
            expected = np.column_stack([expected, self._tracks["angle"]])
        rows, columns, iou, height_iou = association.pair_ious(expected, boxes)
        # From here on, each array has a row for each pair of a track and a detection that intersect.
        tracks, expected, velocities = self._tracks[rows], expected[rows], self._states[rows, kalman.VELOCITY]
        boxes, scores, classes = boxes[columns], scores[columns], classes[columns]
        weak = scores < self.settings.track_high_thresh
        is_new = tracks["id"] == 0
        costs = 1 - height_iou + association.change_of_size(expected, boxes) + association.WEAK_DETECTION * weak
        costs += association.CHANGE_OF_SCORE * np.abs(tracks["score"] - scores)
        costs += association.change_of_direction(expected, velocities, tracks["unseen"], boxes)
        costs += association.OTHER_CLASS * (tracks["class"] != classes)
        costs += association.LOST_TRACK * (tracks["misses"] > 0) + association.NEW_TRACK * is_new
        # A new track knows no speed yet. However costly, it may take a detection that no other track touches.
        is_uncontested = is_new & (np.bincount(columns)[columns] == 1)
        costs = np.where(is_uncontested, np.minimum(costs, association.MAX_COST - _LAST_RESORT * iou), costs)
        needed = 1 - self.settings.match_thresh
        allowed = iou > np.where(weak, max(needed, _WEAK_IOU), needed)
        return association.cheapest_matches(rows[allowed], columns[allowed], costs[allowed], len(self._tracks))

    def _move_unmatched(self, boxes: Array, matches: Array) -> None:
        """Shift unmatched tracks as the matched ones have shifted, which is the camera's doing."""
        steady = (matches >= 0) & (self._tracks["misses"] == 0)
        if np.count_nonzero(steady) >= 3 and (unseen := matches < 0).any():
            innovations = boxes[matches[steady], :2] - self._states[steady, kalman.POSITION, :2]
            self._states[unseen, kalman.POSITION, :2] += _SHARED_INNOVATION * np.median(innovations, axis=0)

    def _start_tracks(self, boxes: Array, scores: Array, classes: Array, matches: Array) -> Array:
        """Add a track for each unmatched detection that is no duplicate, and return those detections' indices."""
        taken = np.zeros(len(boxes), bool)
        taken[matches[matches >= 0]] = True
        free = np.flatnonzero(~taken & (scores >= self.settings.new_track_thresh))
        if not len(free):
            return free
        free = free[np.argsort(-scores[free], kind="stable")]
        pairs = association.pair_ious(boxes[free], boxes)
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
        self._states = np.concatenate([self._states, kalman.initiate(boxes[started, :4])])
        return started

    def _drop_duplicates(self, boxes: Array, classes: Array, matches: Array) -> Array:
        """End the tracks that follow another track's object under a second class, and return the others' matches.

        Only a track that started on another object is suspected, so that two objects which meet keep their ids.
        """
        tracks = self._tracks
        seen = np.flatnonzero(matches >= 0)
        watched = seen[tracks["suspect"][seen] | (tracks["hits"][seen] == 0)]
        if not len(watched):
            return matches
        pairs = association.pair_ious(boxes[matches[watched]], boxes[matches[seen]])
        younger, older = watched[pairs.rows], seen[pairs.columns]  # tracks are in the order in which they started
        is_on_older = (older < younger) & (pairs.iou > _SUSPECT_IOU)
        is_on_other_class = is_on_older & (classes[matches[older]] != classes[matches[younger]])
        tracks["suspect"][younger[is_on_older]] = True
        tracks["met_other_class"][younger[is_on_other_class]] = True
        ended = younger[is_on_other_class & (pairs.iou > self.settings.tai_thr)]
        self._tracks, self._states = np.delete(tracks, ended), np.delete(self._states, ended, axis=0)
        return np.delete(matches, ended)

    def _update_matched(self, boxes: Array, scores: Array, classes: Array, matches: Array) -> None:
        """Update each matched track's filter, counters and class, and count a miss for the others."""
        self._tracks["misses"] += 1
        seen = np.flatnonzero(matches >= 0)
        tracks = self._tracks[seen]
        matched = matches[seen]
        boxes, scores, classes = boxes[matched], scores[matched], classes[matched]
        known = tracks["hits"] > 0
        self._states[seen[known]] = kalman.update(self._states[seen[known]], boxes[known, :4], scores[known])
        tracks["misses"] = tracks["unseen"] = 0
        tracks["score"] = scores
        tracks["angle"] = boxes[:, -1]
        tracks["hits"] += 1
        tracks["streak"] = np.where(scores >= self.settings.new_track_thresh, tracks["streak"] + 1, 0)
        tracks["evidence"] += scores**2
        votes = tracks["class_votes"] + np.where(tracks["class"] == classes, scores, -scores)
        tracks["class"] = np.where(votes < 0, classes, tracks["class"])
        tracks["class_votes"] = np.minimum(np.abs(votes), _MAX_CLASS_VOTES)
        self._confirm(tracks)
        self._tracks[seen] = tracks
        self._is_first_frame = False

    def _confirm(self, tracks: Array) -> None:
        """Give an id to each of these matched tracks that has none and has earned one."""
        if (length := self.settings.min_track_len) is None:
            is_evident = (tracks["evidence"] >= _CONFIRMING_EVIDENCE) | (tracks["score"] >= _CONFIRMING_SCORE)
            is_evident |= self._is_first_frame
            confirmed = (is_evident & ~tracks["met_other_class"]) | (tracks["streak"] >= _CONFIRMING_STREAK)
        else:
            confirmed = (tracks["hits"] >= length) | self._is_first_frame
        for index in np.flatnonzero(confirmed & (tracks["id"] == 0)):
            self._last_id += 1
            tracks["id"][index] = self._last_id


def _is_image(frame: Any) -> bool:
    is_bytes = isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.size > 0
    return is_bytes and frame.ndim >= 2 and frame.shape[2:] in ((), (3,), (4,))
