"""What is known of one fixed view: where to look in its next frame, and the objects that stand elsewhere.

A frame is planned, then run, then merged. Planning and merging each take the frames in order, but later frames are
planned before earlier ones are merged, so that several can run at once. A plan may so rest on objects that are a few
frames old, and merging looks again where it fell short. All boxes here are in the pixels of the network's input.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from lookonce.geometry.boxes import iou
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox, LetterboxWindow
from lookonce.geometry.masks import Window
from lookonce.geometry.matrices import move_boxes
from lookonce.geometry.types import Array
from lookonce.prediction.motion.changes import Changes, boxes_around, cells_under, share_flagged
from lookonce.prediction.motion.windows import held_whole, share_within, whole, windows_around
from lookonce.prediction.tiling import TimedObjects

Detector = Callable[[Array, Letterbox], TimedObjects]  # takes the network's input, and how it was made

# A whole frame is run after so many frames or seconds, or once the light has changed so many times.
_WHOLE_FRAMES, _WHOLE_SECONDS, _WHOLE_LIGHT = 30, 3.0, 1.25
_SWEEP_FRAMES = 10  # every so many frames, restless cells count like any other
_CAMERA_MOVES = 0.4  # the share of changed cells from which the frame runs whole, and nothing is learnt from it
_SURE = 0.25  # the score from which an object is worth a larger window, or another look once it is gone
_SLIGHT = 0.2  # a weaker object stays as it is while less than this share of it has changed
_STIRRING = 0.03  # the share of a sure object that must have changed for it to be found anew at once
_SAME_IOU = 0.5
_PIECE = 0.7  # a cut detection that lies so far within a known object is a piece of that


@dataclass
class Look:
    """The work on one frame."""

    scene: "Scene"
    pixels: Array  # the whole input
    letterbox: Letterbox
    moved: Array  # a grid of flags: the cells that this frame answers for
    windows: list[Window]
    is_telling: bool  # whether a cell that moved with no object in it is restless
    found: dict[Window, Instances] = field(default_factory=dict)
    speed: Counter[str] = field(default_factory=Counter)

    def run(self, detect: Detector) -> None:
        """Run the windows that have not run yet. Any thread may call this."""
        for window in self.windows:
            if window not in self.found:
                part = np.ascontiguousarray(self.pixels[window.within()])
                self.found[window], speed = detect(part, LetterboxWindow.of(self.letterbox, window))
                self.speed.update(speed | {"share": part.size / self.pixels.size})

    @property
    def is_whole(self) -> bool:
        return self.windows == [whole(self.letterbox.padded)]


class Scene:
    """One view of one stream. Without a `stride` the engine takes no windows, and a frame runs whole or not at all."""

    def __init__(self, letterbox: Letterbox, stride: int | None) -> None:
        self.letterbox, self._stride = letterbox, stride
        self.unmerged = 0  # the frames that were planned and not yet merged
        self._changes: Changes | None = None
        self._objects = Instances(np.zeros((0, 4)), np.zeros(0, int), np.zeros(0))  # in the original's pixels
        self._boxes = np.zeros((0, 4))
        self._gone = np.zeros((0, 4))  # where a sure object was and none is now
        self._frames_since_whole, self._whole_at = 0, 0.0

    def plan(self, image: Array, seconds: float) -> Look:
        """Choose the windows for the next frame, whose BGR pixels are `image`."""
        pixels = self.letterbox.apply(image)
        is_first = self._changes is None
        changes = self._changes = self._changes or Changes(pixels)
        changed, unusual = changes.compare(pixels)
        self._frames_since_whole += 1
        is_sweep = self._frames_since_whole % _SWEEP_FRAMES == 0
        moved = changed if is_sweep else self._urgent(changed, unusual)
        moved = moved | cells_under(self._gone, changes.grid)
        self._gone = self._gone[:0]

        camera_moves = changed.mean() > _CAMERA_MOVES or changes.light > _WHOLE_LIGHT
        is_due = self._frames_since_whole >= _WHOLE_FRAMES or seconds - self._whole_at >= _WHOLE_SECONDS
        windows = [whole(self.letterbox.padded)]
        if not (is_first or camera_moves or is_due):
            windows = self._windows(moved)
        look = Look(self, pixels, self.letterbox, moved, windows, not (camera_moves or is_sweep))
        changes.accept(None if look.is_whole else moved)
        if look.is_whole:
            self._frames_since_whole, self._whole_at = 0, seconds
        self.unmerged += 1
        return look

    def merge(self, look: Look, detect: Detector) -> Instances:
        """Join what a look has found with the objects that stood still, and return all of them, best first."""
        assert self._changes is not None
        self.unmerged -= 1
        if not look.windows:
            return self._objects
        if len(cut := self._cut_by(look)):
            # How far a cut object reaches is unknown, so its piece is doubled.
            sides = np.tile(cut[:, 2:] - cut[:, :2], 2) * (-0.5, -0.5, 0.5, 0.5)
            look.windows = self._windows(look.moved, cut + sides)
            look.run(detect)
            if len(self._cut_by(look)):
                look.windows = [whole(self.letterbox.padded)]
                look.run(detect)
        before = self._boxes[np.asarray(self._objects.scores) >= _SURE]
        self._objects = look.found[look.windows[0]] if look.is_whole else self._joined(look)
        self._boxes = self._in_input(self._objects)
        gone = before[iou(before, self._boxes).max(axis=1, initial=0) < _SAME_IOU / 2]
        self._gone = np.concatenate([self._gone, gone])
        if look.is_telling:
            self._changes.heed_less(look.moved & ~cells_under(np.concatenate([before, self._boxes]), look.moved.shape))
        return self._objects

    def _urgent(self, changed: Array, unusual: Array) -> Array:
        """Flag the changed cells that cannot wait for a sweep."""
        sure = self._boxes[np.asarray(self._objects.scores) >= _SURE]
        # A box holds while a little within it changes, as when someone nods. A mask or keypoints do not.
        has_shapes = self._objects.masks is not None or self._objects.keypoints is not None
        stirring = sure[share_flagged(sure, changed) > (0 if has_shapes else _STIRRING)]
        return (unusual & ~cells_under(sure, changed.shape)) | (changed & cells_under(stirring, changed.shape))

    def _windows(self, moved: Array, *more: Array) -> list[Window]:
        """Choose windows for the cells that have moved, the known objects that they touch, and `more` boxes."""
        if not moved.any():
            return []
        wanted = np.concatenate([boxes_around(moved), self._boxes[self._needing_a_look(moved)], *more])
        shape = self.letterbox.padded
        return windows_around(wanted, shape, self._stride) if self._stride else [whole(shape)]

    def _in_input(self, objects: Instances) -> Array:
        return move_boxes(objects.boxes, self.letterbox.matrix)

    def _needing_a_look(self, moved: Array) -> Array:
        """Flag the known objects that must be found anew."""
        return (share_flagged(self._boxes, moved) > 0) & (np.asarray(self._objects.scores) >= _SURE)

    def _cut_by(self, look: Look) -> Array:
        """Return the boxes of the sure objects that have moved, and that the look's windows have cut."""
        if look.is_whole:
            return np.zeros((0, 4))
        shape = self.letterbox.padded
        known = self._boxes[self._needing_a_look(look.moved)]
        cut = [known[~held_whole(known, look.windows, shape)]]
        found = [(look.found[window], self._in_input(look.found[window]), window) for window in look.windows]
        uncut = np.concatenate(
            [self._boxes, *(boxes[held_whole(boxes, [window], shape)] for _, boxes, window in found)]
        )
        for objects, boxes, window in found:
            is_piece = share_within(boxes, uncut).max(axis=1, initial=0) > _PIECE
            matters = (np.asarray(objects.scores) >= _SURE) & (share_flagged(boxes, look.moved) > 0) & ~is_piece
            cut.append(boxes[matters & ~held_whole(boxes, [window], shape)])
        return np.concatenate(cut)

    def _joined(self, look: Look) -> Instances:
        """Replace the objects that have moved by what the windows have found there."""
        shape, share_moved = self.letterbox.padded, share_flagged(self._boxes, look.moved)
        is_seen = held_whole(self._boxes, look.windows, shape)
        is_outdated = share_moved > np.where(is_seen, 0, _SLIGHT)
        answered_for = look.moved | cells_under(self._boxes[is_outdated], look.moved.shape)
        parts, taken = [], np.zeros((0, 4))
        for window in look.windows:
            boxes = self._in_input(found := look.found[window])
            is_new = held_whole(boxes, [window], shape) & (share_flagged(boxes, answered_for) > 0)
            is_new &= iou(boxes, taken).max(axis=1, initial=0) < _SAME_IOU  # windows may overlap
            # An object that stood still is seen with too little of its surroundings here, and stays as it was.
            is_twin = iou(boxes, self._boxes[~is_outdated]) >= _SAME_IOU
            is_new &= ~(is_twin & (found.classes[:, None] == self._objects.classes[~is_outdated])).any(axis=1)
            parts.append(found[is_new])
            taken = np.concatenate([taken, boxes[is_new]])
        objects = Instances.concatenate([self._objects[~is_outdated], *parts])
        return objects[np.argsort(-np.asarray(objects.scores), kind="stable")]
