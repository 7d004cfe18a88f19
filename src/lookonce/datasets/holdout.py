"""Setting images aside for validation, where a dataset has none.

Weights record the split as marks: `val:` or `train:`, and a hash of the file's bytes. Those of 0.2.0 and before have
marks without a prefix, for the held-out images only.
"""

import hashlib
import math
import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from lookonce.datasets.dataset import Sample
from lookonce.datasets.groups import find_groups, name_order, source_of
from lookonce.errors import DataError
from lookonce.support.threads import map_ahead, usable_cores

HELD_OUT_SHARE = 1 / 5
# A draw is corrected only if it holds out a share beyond these.
_LEAST_SHARE = 1 / 10
_MOST_SHARE = 1 / 3
_DOMINANT_SHARE = 3 / 4  # a group that has more of the images is cut


@dataclass(frozen=True)
class Split:
    """The training and validation images, and the marks that record them."""

    train: list[Sample]
    val: list[Sample]
    marks: tuple[str, ...]
    method: str  # in words, for the user


def recorded_split(samples: list[Sample], marks: Sequence[str]) -> list[Sample] | None:
    """Return the images that the marks record as held out, or None if the marks are of other data."""
    known = _recorded_sides(marks)
    if not known:
        return _held_out_by_name(samples, marks)
    keys = content_keys([sample.path for sample in samples])
    found = [sample for sample, key in zip(samples, keys, strict=True) if known.get(key)]
    is_same_data = 2 * len(found) >= sum(known.values()) or 2 * sum(key in known for key in keys) >= len(samples)
    return found if found and is_same_data else None


def hold_out(samples: list[Sample], seed: int, marks: Sequence[str] = ()) -> Split:
    """Hold out about a fifth of the images, in whole groups of similar ones.

    Images that `marks` knows keep their side. Each other group is drawn by a hash of its own, so that its side does not
    depend on the rest of the data. Model-labelled images that no person has checked are never held out.
    """
    reviewed = [sample for sample in samples if not sample.unreviewed]
    if len(reviewed) < len(samples) and sum(bool(len(sample.objects)) for sample in reviewed) < 2:
        raise DataError(
            f"{samples[0].path} and the other images are model-labelled, and a score on those would mean nothing. "
            "Correct some, join them with labelled data, or, if you have checked them, convert with reviewed=True."
        )
    known = _recorded_sides(marks)
    method = "as the starting weights record"
    val = None if known else _held_out_by_name(reviewed, marks)
    if val is None:
        ordered = sorted(reviewed, key=lambda sample: name_order(sample.path))
        keys = content_keys([sample.path for sample in ordered])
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
        self._samples = samples
        self._keys = keys
        self._seed = seed
        self._known = {index: known[key] for index, key in enumerate(keys) if key in known}
        self._classes = [set(sample.objects.classes.tolist()) for sample in samples]
        # A crowd region is not trained on, so it does not count for its class.
        self._object_classes = [set(sample.objects.classes[~sample.objects.is_crowd].tolist()) for sample in samples]

    def split(self) -> tuple[set[int], str]:
        """Return the indices to hold out, and the method in words."""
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
        if not self._is_usable(held):  # too few images for either rule
            held = self._last_images()
        if not self._is_usable(held):
            only = self._samples[min(held)].path
            raise DataError(f"{only} is the only image with objects. Training needs another, to validate on.")
        return held, "in runs, as they are too few or too alike to group. The score holds for such scenes only"

    def _is_usable(self, held: set[int]) -> bool:
        return _is_usable(self._samples, [index in held for index in range(len(self._samples))])

    def _draw(self, group: list[int]) -> float:
        """Hash a group's first image to a number from 0 to 1. Roboflow's copies have no first, so go by name."""
        path = self._samples[group[0]].path
        identity = os.path.basename(source_of(path)) if ".rf." in os.path.basename(path) else self._keys[group[0]]
        return int.from_bytes(hashlib.sha256(os.fsencode(f"{self._seed}:{identity}")).digest()[:6]) / 2**48

    def _whole_groups(self, groups: list[list[int]], already_held: Container[int] = ()) -> set[int]:
        """Hold out the groups that drew under a fifth, and more or fewer only if that share is far off.

        `groups` are in the order of their draws. One that has a class's last training images is never held out.
        """
        total = sum(map(len, groups))
        held: set[int] = set()
        remaining = self._class_counts(index for index in range(len(self._samples)) if index not in already_held)

        def is_enough() -> bool:
            return len(held) >= _LEAST_SHARE * total and any(self._classes[index] for index in held)

        def take(group: list[int], most_share: float) -> None:
            taken = self._class_counts(group)
            if len(held) + len(group) <= most_share * total and _leaves_each_class(remaining, taken):
                held.update(group)
                remaining.subtract(taken)

        for group in groups:
            if self._draw(group) < HELD_OUT_SHARE or not is_enough():
                take(group, _MOST_SHARE)
        for group in sorted(groups, key=len):  # a few large groups, such as two videos
            if not is_enough() and group[0] not in held:
                take(group, 1 / 2)
        return held

    def _last_images(self) -> set[int]:
        """Hold out the last fifth of the images with objects, but a class's last ones only if there are no others."""
        copies = defaultdict(list)  # the indices of each labelled file's content
        for index, key in enumerate(self._keys):
            copies[key].append(index)
        labelled = [indices for indices in copies.values() if any(self._classes[index] for index in indices)]
        count = math.ceil(HELD_OUT_SHARE * len(labelled))
        remaining = self._class_counts(range(len(self._samples)))
        chosen: list[list[int]] = []
        for indices in reversed(labelled):
            taken = self._class_counts(indices)
            if len(chosen) < count and _leaves_each_class(remaining, taken):
                chosen.append(indices)
                remaining.subtract(taken)
        return {index for indices in chosen or labelled[-count:] for index in indices}

    def _class_counts(self, indices: Iterable[int]) -> Counter[int]:
        """Count, for each class, the images among these that have an object of it."""
        return Counter(number for index in indices for number in self._object_classes[index])

    def _stretches(self, group: list[int]) -> set[int]:
        """Cut one long video: hold out the last fifth of its first 9, 27, 81, ... frames, counted in each folder.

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
        trained = self._class_counts(index for index in group if not held[self._keys[index]]).keys()
        return {index for index in group if held[self._keys[index]] and self._object_classes[index] <= trained}

    def _extended(self, groups: list[list[int]]) -> set[int]:
        """Extend the recorded split: a new image takes the side of its group, and new groups are drawn."""
        held: set[int] = set()
        new_groups = []
        for group in groups:
            if any(index in self._known for index in group):
                held |= self._extended_group(group)
            else:
                new_groups.append(group)
        return held | self._whole_groups(new_groups, already_held=held)

    def _extended_group(self, group: list[int]) -> set[int]:
        """Return the held-out images of a group that has recorded ones."""
        old = [index for index in group if index in self._known]
        was_cut = len({self._known[index] for index in old}) > 1
        stretches = self._stretches(group) if was_cut else set()
        sources = {index: source_of(self._samples[index].path) for index in group}
        recorded_by_source = {sources[index]: self._known[index] for index in old}
        held = set()
        is_held = self._known[old[0]]
        for index in group:  # a new frame takes the side of the frame before it
            if was_cut and index > old[-1]:
                is_held = index in stretches
            is_held = self._known.get(index, recorded_by_source.get(sources[index], is_held))
            if is_held:
                held.add(index)
        if not was_cut:
            return held

        # The group lies on both sides anyway, so a new frame that has an untrained class may as well train it.
        trained = self._class_counts(index for index in group if index not in held).keys()
        needed = {sources[index] for index in held if not self._object_classes[index] <= trained}
        return {index for index in held if sources[index] in recorded_by_source or sources[index] not in needed}


def _leaves_each_class(remaining: Counter[int], taken: Counter[int]) -> bool:
    """Return whether every class that is taken from the training images keeps at least one."""
    return all(remaining[number] > count for number, count in taken.items())


def _is_usable(samples: list[Sample], is_held: list[bool]) -> bool:
    """Return whether both sides have an image with objects."""
    return len({side for sample, side in zip(samples, is_held, strict=True) if len(sample.objects)}) == 2


def content_key(path: str) -> str:
    """Hash an image's bytes, which identifies it under any name and in any folder."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def content_keys(paths: Sequence[str]) -> list[str]:
    return list(map_ahead(content_key, paths, usable_cores()))


def _recorded_sides(marks: Sequence[str]) -> dict[str, bool]:
    """Return whether each content key is held out. Marks without a prefix give nothing."""
    sides = {}
    for mark in marks:
        side, _, key = mark.partition(":")
        if key:
            sides[key] = side == "val"
    return sides


def _held_out_by_name(samples: list[Sample], marks: Sequence[str]) -> list[Sample] | None:
    """Return the images of marks without a prefix, which hash a name and a size. None if over half are missing."""

    def mark_of(sample: Sample) -> str:
        identity = os.fsencode(os.path.basename(sample.path)) + b":%d" % os.path.getsize(sample.path)
        return hashlib.sha256(identity).hexdigest()[:12]

    recorded = set(marks)
    found = [sample for sample in samples if recorded and mark_of(sample) in recorded]
    return found if found and 2 * len(found) >= len(recorded) else None
