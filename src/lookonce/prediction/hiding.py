"""`blur=`: hides the objects of some classes, also in the frames in which the model misses them."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from lookonce.geometry.boxes import iou, to_centre_size
from lookonce.geometry.candidates import Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.masks import Window
from lookonce.geometry.nms import nms
from lookonce.geometry.types import Array
from lookonce.media.sources import Input
from lookonce.prediction.continuity import Clock, PerStream
from lookonce.prediction.predictor import Prediction, Unreadable

WEAKEST = 0.05  # the score from which an object is hidden
_MOST_OBJECTS = 10_000
_NEIGHBOURS = 3  # what is found in so many frames on either side is hidden too, since a box may hold only a part
# An object that is no longer found is followed for this long, and one that is not yet found for half a second.
_CARRIED_SECONDS, _CARRIED_FRAMES = 1.5, 5
_AHEAD_SECONDS, _MOST_AHEAD = 0.5, 15
_MARGIN, _MARGIN_A_SECOND = 0.1, 0.15  # of a box's sides
_SURE = 0.25  # an object that has never scored this is no track, and is carried only for the frames
_SAME_IOU, _MOVED_IOU = 0.5, 0.2
_CELLS_ACROSS = 3  # what is left of a region's shorter side

Outcome = Prediction[Input] | Unreadable[Input]


def widened(selection: Selection, hidden: Sequence[int], class_count: int) -> Selection:
    """Select also every object that must be hidden, which no limit, class filter or other class may push out."""
    asked = selection.class_thresholds or (selection.conf,) * class_count
    thresholds = tuple(min(own, WEAKEST) if number in hidden else own for number, own in enumerate(asked))
    classes = None if selection.classes is None else tuple({*selection.classes, *hidden})
    changes = {"classes": classes, "class_thresholds": thresholds, "agnostic": False, "max_det": _MOST_OBJECTS}
    return replace(selection, conf=min(thresholds), **changes)  # type: ignore[arg-type]


def narrowed(objects: Instances, selection: Selection, limit: int | None) -> Instances:
    """Keep those of the objects of a `widened` selection that `selection` itself asks for."""
    thresholds = (
        selection.conf if selection.class_thresholds is None else np.take(selection.class_thresholds, objects.classes)
    )
    wanted = np.asarray(objects.scores) > thresholds
    objects = objects[wanted if selection.classes is None else wanted & np.isin(objects.classes, selection.classes)]
    if selection.agnostic:
        boxes = objects.boxes if objects.rotated is None else objects.rotated
        objects = objects[nms(boxes, np.zeros_like(objects.classes), selection.iou, len(objects))]
    return objects[:limit]


class _Sighting(NamedTuple):
    seconds: float
    boxes: Array  # N × 4, in fractions of the frame, whose size may change
    is_sure: Array  # N flags


class _Carrier:
    """Follows boxes through frames, forwards or backwards in time, and carries on those that are no longer found."""

    def __init__(self) -> None:
        self._boxes = np.zeros((0, 4))  # where each was last found
        self._velocities = np.zeros((0, 4))
        self._missed = np.zeros((0, 2))  # the seconds and the frames since then
        self._was_sure = np.zeros(0, bool)
        self._seconds = 0.0

    def step(self, sighting: _Sighting) -> Array:
        """Take the next frame, and return the regions in which the missed objects may be by now."""
        self._missed = self._missed + np.array([abs(sighting.seconds - self._seconds), 1])
        self._seconds, seconds = sighting.seconds, self._missed[:, :1]
        expected = self._boxes + self._velocities * seconds
        ious = np.maximum(iou(sighting.boxes, expected), iou(sighting.boxes, self._boxes))
        velocities, was_sure = np.zeros_like(sighting.boxes), sighting.is_sure
        if ious.size:
            origins = ious.argmax(axis=1)
            steps = (to_centre_size(sighting.boxes) - to_centre_size(self._boxes[origins]))[:, :2]
            latest, earlier = np.tile(steps, 2) / np.maximum(seconds[origins], 1e-3), self._velocities[origins]
            smoothed = np.where(earlier.any(axis=1, keepdims=True), 0.3 * latest + 0.7 * earlier, latest)
            velocities = smoothed * (ious.max(axis=1, keepdims=True) > _MOVED_IOU)
            was_sure = was_sure | ((ious.max(axis=1) > _SAME_IOU) & self._was_sure[origins])
        is_carried = ious.max(axis=0, initial=0) < _SAME_IOU
        is_carried &= (self._missed[:, 1] <= _CARRIED_FRAMES) | (self._was_sure & (seconds[:, 0] <= _CARRIED_SECONDS))
        # It may have gone on, or have stopped anywhere on the way.
        ways = np.hstack([np.minimum(self._boxes, expected)[:, :2], np.maximum(self._boxes, expected)[:, 2:]])
        regions = ways + _margins(self._boxes, _MARGIN + _MARGIN_A_SECOND * np.minimum(seconds, _CARRIED_SECONDS))
        self._boxes = np.concatenate([sighting.boxes, self._boxes[is_carried]])
        self._velocities = np.concatenate([velocities, self._velocities[is_carried]])
        self._missed = np.concatenate([np.zeros((len(velocities), 2)), self._missed[is_carried]])
        self._was_sure = np.concatenate([was_sure, self._was_sure[is_carried]])
        return regions[is_carried]


class HiddenStream:
    """The frames of one stream that wait for what the next ones show, and what the earlier ones have shown."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[Prediction[Input], _Sighting]] = deque()
        self._clock, self._carrier = Clock(), _Carrier()
        self._earlier: deque[_Sighting] = deque(maxlen=_NEIGHBOURS)

    def add(self, prediction: Prediction[Input], classes: Sequence[int]) -> None:
        objects, image = prediction.objects[np.isin(prediction.objects.classes, classes)], prediction.image
        boxes, is_sure = objects.boxes / np.tile(image.shape[::-1], 2), np.asarray(objects.scores) >= _SURE
        self.waiting.append((prediction, _Sighting(self._clock.advance(image), boxes, is_sure)))

    @property
    def has_seen_enough(self) -> bool:
        """Whether enough frames have come after the first that waits."""
        ahead = len(self.waiting) - 1
        return ahead >= _MOST_AHEAD or (
            ahead >= _NEIGHBOURS and self.waiting[-1][1].seconds - self.waiting[0][1].seconds >= _AHEAD_SECONDS
        )

    def release(self) -> Prediction[Input]:
        """Take out the first frame that waits, with its objects hidden."""
        sightings = [sighting for _, sighting in self.waiting]
        prediction, own = self.waiting.popleft()
        backwards = _Carrier()
        *_, not_yet_found = map(backwards.step, reversed(sightings))
        near = np.concatenate([sighting.boxes for sighting in (*self._earlier, *sightings[: _NEIGHBOURS + 1])])
        regions = np.concatenate([near + _margins(near, _MARGIN), not_yet_found, self._carrier.step(own)])
        self._earlier.append(own)
        if not len(regions):
            return prediction
        return replace(prediction, image=prediction.image.edited(partial(blurred, regions=_merged(regions))))


def with_classes_hidden(
    outcomes: Iterable[Outcome],
    classes: Sequence[int],
    streams: PerStream[HiddenStream],
    *,
    stills_are_frames: bool,
    may_wait: bool,
) -> Generator[Outcome]:
    """Yield the outcomes with blurred images. If it `may_wait`, a frame comes only when some later ones are known."""
    unfinished: HiddenStream | None = (
        None  # the file or the stills that the waiting frames are of, if they are not live
    )

    def finish() -> Generator[Outcome]:
        while unfinished and unfinished.waiting:
            yield unfinished.release()

    interruptions: list[BaseException] = []
    for outcome in _until_interrupted(outcomes, interruptions):
        if isinstance(outcome, Unreadable):
            yield from finish()
            yield outcome
            continue
        info = outcome.image.frame_info
        stream = streams.of(outcome.image) if info or stills_are_frames else HiddenStream()
        if stream is not unfinished:
            yield from finish()
        unfinished = None if info and info.is_live else stream
        stream.add(outcome, classes)
        while stream.waiting and (stream.has_seen_enough or not may_wait):
            yield stream.release()
    yield from finish()
    for stream in streams.states.values():  # live ones, which only Ctrl-C ends
        while stream.waiting:
            yield stream.release()
    if interruptions:
        raise interruptions[0]


def _until_interrupted(outcomes: Iterable[Outcome], interruptions: list[BaseException]) -> Generator[Outcome]:
    """Yield the outcomes. Ctrl-C or SIGTERM ends them, and is put into `interruptions`."""
    try:
        yield from outcomes
    except (KeyboardInterrupt, SystemExit) as interruption:
        interruptions.append(interruption)


def _margins(boxes: Array, share: float | Array) -> Array:
    return np.tile(boxes[:, 2:] - boxes[:, :2], 2) * share * (-1, -1, 1, 1)


def _merged(regions: Array) -> Array:
    """Replace regions that are nearly the same by the box around them, so that few are blurred and stored."""
    alike, merged = iou(regions, regions) > _SAME_IOU, []
    left = np.ones(len(regions), bool)
    for index in range(len(regions)):
        if left[index]:
            alike[index, index] = True
            group = regions[alike[index] & left]
            merged.append([*group[:, :2].min(axis=0), *group[:, 2:].max(axis=0)])
            left &= ~alike[index]
    return np.array(merged)


def blurred(pixels: Array, regions: Array) -> Array:
    """Return a copy of an image in which only a few mean colours are left of each region, given in fractions."""
    pixels, shape = np.array(pixels, order="C"), pixels.shape[:2]
    for region in regions * np.tile(shape[::-1], 2):
        if (part := pixels[Window.around(region, shape).within()]).size:
            sides = np.array(part.shape[1::-1])
            cell = (region[2:] - region[:2]).min() / _CELLS_ACROSS
            cells = np.maximum(np.rint(sides / max(cell, 4)), 1).astype(int)
            part[:] = cv2.resize(cv2.resize(part, cells.tolist(), interpolation=cv2.INTER_AREA), sides.tolist())
    return pixels
