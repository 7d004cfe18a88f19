"""Setting images aside for validation, where a dataset has none.

Weights record the split as marks: `val:` or `train:`, and a hash of the file's bytes. Those of 0.2.0 and before have
marks without a prefix, for the held-out images only.
"""

import hashlib
import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from lookonce.datasets.dataset import Sample
from lookonce.datasets.groups import find_groups, name_order, source_of
from lookonce.errors import DataError
from lookonce.support.threads import map_ahead, usable_cores

HELD_OUT_SHARE = 1 / 5
_LEAST_SHARE, _MOST_SHARE = 1 / 10, 1 / 3  # between these, the draw is left as it fell
_DOMINANT_SHARE = 3 / 4  # a group that has more of the images is cut


@dataclass(frozen=True)
class Split:
    train: list[Sample]
    val: list[Sample]
    marks: tuple[str, ...]
    method: str  # in words, for the user


def recorded_split(samples: list[Sample], marks: Sequence[str]) -> list[Sample] | None:
    """The images that some weights record as held out, if these are the data that they were taken from."""
    known = _recorded_sides(marks)
    if not known:
        return _held_out_by_name(samples, marks)
    keys = _content_keys(samples)
    found = [sample for sample, key in zip(samples, keys, strict=True) if known.get(key)]
    is_same_data = 2 * len(found) >= sum(known.values()) or 2 * sum(key in known for key in keys) >= len(samples)
    return found if found and is_same_data else None


def hold_out(samples: list[Sample], seed: int, marks: Sequence[str] = ()) -> Split:
    """Hold out about a fifth of the images, in whole groups of similar ones.

    Images that `marks` knows keep their side. Each other group is drawn by a hash of its own, so that its side does not
    depend on the rest of the data.
    """
    known, method = _recorded_sides(marks), "as the starting weights record"
    val = None if known else _held_out_by_name(samples, marks)
    if val is None:
        ordered = sorted(samples, key=lambda sample: name_order(sample.path))
        keys = _content_keys(ordered)
        if not known.keys() >= set(keys) or not _is_usable(ordered, [known[key] for key in keys]):
            held, method = _Splitter(ordered, keys, known, seed).split()
            known = {key: index in held for index, key in enumerate(keys)}
        val = [sample for sample, key in zip(ordered, keys, strict=True) if known[key]]
        marks = sorted({f"{'val' if known[key] else 'train'}:{key}" for key in keys})
    val_paths = {sample.path for sample in val}
    return Split(
        [sample for sample in samples if sample.path not in val_paths],
        [sample for sample in samples if sample.path in val_paths],
        tuple(marks),
        method,
    )


class _Splitter:
    """Chooses the indices to hold out, of samples in `name_order`. `known` says by key whether an image is held out."""

    def __init__(self, samples: list[Sample], keys: list[str], known: dict[str, bool], seed: int) -> None:
        self._samples, self._keys, self._seed = samples, keys, seed
        self._known = {index: known[key] for index, key in enumerate(keys) if key in known}
        self._classes = [set(sample.objects.classes.tolist()) for sample in samples]

    def split(self) -> tuple[set[int], str]:
        groups = sorted(find_groups(self._samples), key=self._draw)
        if self._known:
            held = self._extended(groups)
            if self._is_usable(held):
                return held, "as the starting weights record, with a share of the new images"
            self._known = {}
        if max(map(len, groups)) <= _DOMINANT_SHARE * len(self._samples):
            held = self._whole_groups(groups)
            if self._is_usable(held) and len(held) >= _LEAST_SHARE * len(self._samples):
                return held, f"by seed {self._seed}, with similar images kept together"
        largest = max(groups, key=len)
        held = self._stretches(largest) | self._whole_groups([group for group in groups if group is not largest])
        if not self._is_usable(held):  # too few images for either rule: the last fifth of those with objects
            labelled = list(dict.fromkeys(key for key, own in zip(self._keys, self._classes, strict=True) if own))
            last = set(labelled[-math.ceil(HELD_OUT_SHARE * len(labelled)) :])
            held = {index for index, key in enumerate(self._keys) if key in last}
        if not self._is_usable(held):
            only = self._samples[min(held)].path
            raise DataError(f"{only} is the only picture with objects. Training needs another, to validate on.")
        return held, "in runs, as they are too few or too alike to group. The score holds for such scenes only"

    def _is_usable(self, held: set[int]) -> bool:
        return _is_usable(self._samples, [index in held for index in range(len(self._samples))])

    def _draw(self, group: list[int]) -> float:
        """A number from 0 to 1, by the group's first image. Roboflow's copies have no first, so theirs is by name."""
        path = self._samples[group[0]].path
        identity = os.path.basename(source_of(path)) if ".rf." in os.path.basename(path) else self._keys[group[0]]
        return int.from_bytes(hashlib.sha256(os.fsencode(f"{self._seed}:{identity}")).digest()[:6]) / 2**48

    def _whole_groups(self, groups: list[list[int]]) -> set[int]:
        """The groups, in order of their draws, that drew under a fifth; more or fewer only if that is far off."""
        total, held = sum(map(len, groups)), set[int]()
        left = Counter(number for classes in self._classes for number in classes)  # training images of each class

        def is_enough() -> bool:
            return len(held) >= _LEAST_SHARE * total and any(self._classes[index] for index in held)

        def take(group: list[int], most_share: float) -> None:
            taken = Counter(number for index in group for number in self._classes[index])
            if len(held) + len(group) <= most_share * total and all(left[at] > taken[at] for at in taken):
                held.update(group)
                left.subtract(taken)

        for group in groups:
            if self._draw(group) < HELD_OUT_SHARE or not is_enough():
                take(group, _MOST_SHARE)
        for group in sorted(groups, key=len):  # a few large groups, such as two videos
            if not is_enough() and group[0] not in held:
                take(group, 1 / 2)
        return held

    def _stretches(self, group: list[int]) -> set[int]:
        """Of one long video, the last fifth of its first 9, 27, 81, ... frames, counted in each folder.

        The stretches are few, so few frames lie next to a training frame, and later frames do not move them.
        """
        ranks: dict[str, dict[str, int]] = defaultdict(dict)
        held: dict[str, bool] = {}
        for index in group:
            source = source_of(self._samples[index].path)
            in_folder = ranks[os.path.dirname(source)]
            rank = in_folder.setdefault(source, len(in_folder))
            end = 3 ** math.ceil(math.log(max(rank + 0.5, 8), 3))
            held.setdefault(self._keys[index], rank + 1 > (1 - HELD_OUT_SHARE) * end)
        trained = set().union(*(self._classes[index] for index in group if not held[self._keys[index]]))
        return {index for index in group if held[self._keys[index]] and self._classes[index] <= trained}

    def _extended(self, groups: list[list[int]]) -> set[int]:
        """The recorded split, in which a new image takes the side of those that it resembles."""
        new_groups = [group for group in groups if not any(index in self._known for index in group)]
        held = self._whole_groups(new_groups)
        for group in groups:
            old = [index for index in group if index in self._known]
            if not old:
                continue
            was_cut = len({self._known[index] for index in old}) > 1
            stretches = self._stretches(group) if was_cut else set()
            by_source = {source_of(self._samples[index].path): self._known[index] for index in old}
            side = self._known[old[0]]
            for index in group:
                side = index in stretches if was_cut and index > old[-1] else side
                side = self._known.get(index, by_source.get(source_of(self._samples[index].path), side))
                if side:
                    held.add(index)
        return held


def _is_usable(samples: list[Sample], is_held: list[bool]) -> bool:
    """Whether both sides have an image with objects."""
    return len({side for sample, side in zip(samples, is_held, strict=True) if len(sample.objects)}) == 2


def _content_keys(samples: list[Sample]) -> list[str]:
    """Keys that identify the images under any name and in any folder."""

    def key(sample: Sample) -> str:
        with open(sample.path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]

    return list(map_ahead(key, samples, usable_cores()))


def _recorded_sides(marks: Sequence[str]) -> dict[str, bool]:
    """By content key, whether an image is held out. Empty for marks without a prefix."""
    return {key: side == "val" for side, _, key in (mark.partition(":") for mark in marks) if key}


def _held_out_by_name(samples: list[Sample], marks: Sequence[str]) -> list[Sample] | None:
    """The images of marks without a prefix, which hash a file's name and size. None if under half of them are here."""

    def mark_of(sample: Sample) -> str:
        identity = os.fsencode(os.path.basename(sample.path)) + b":%d" % os.path.getsize(sample.path)
        return hashlib.sha256(identity).hexdigest()[:12]

    recorded = set(marks)
    found = [sample for sample in samples if recorded and mark_of(sample) in recorded]
    return found if found and 2 * len(found) >= len(recorded) else None
