"""Joining datasets: classes by their names, splits by theirs, and each image once."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookonce.datasets.class_names import some_of
from lookonce.datasets.dataset import Dataset, Sample, name_key
from lookonce.datasets.findings import Findings
from lookonce.datasets.holdout import content_keys
from lookonce.datasets.parsing.folders import SINGLE_SPLIT, in_split_order
from lookonce.errors import DataError
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.types import Array

# An image that had to be encoded anew carries the content key of its original in its name.
_ORIGINAL = re.compile(r"\.was-([0-9a-f]{12})\.png$")


def identities(samples: Sequence[Sample]) -> list[str]:
    """Return a key for each image that its copies share, under any name."""
    names = (_ORIGINAL.search(sample.path) for sample in samples)
    return [
        match[1] if match else key
        for match, key in zip(names, content_keys([own.path for own in samples]), strict=True)
    ]


def join(source: Path, parts: Sequence[Dataset]) -> Dataset:
    """Join whole datasets. A later one's labels replace an earlier one's of the same image, which keeps its split."""
    findings = Findings()
    names, numbers = _joined_classes(parts, findings)
    has_splits = any(SINGLE_SPLIT not in part.splits for part in parts)
    splits: dict[str, list[Sample]] = defaultdict(list)
    places: dict[str, list[tuple[str, int]]] = defaultdict(list)  # of the earlier parts' images, by identity
    for part, renumbering in zip(parts, numbers, strict=True):
        added = []
        for own_split, samples in part.splits.items():
            split = "train" if own_split == SINGLE_SPLIT and has_splits else own_split
            findings.absorb(part.findings, own_split, split)
            for sample, identity in zip(samples, identities(samples), strict=True):
                sample = with_classes(sample, renumbering)
                for old_split, index in places.get(identity, ()):
                    splits[old_split][index] = _newer(splits[old_split][index], sample, findings)
                if identity not in places:
                    added.append((identity, (split, len(splits[split]))))
                    splits[split].append(sample)
            splits.setdefault(split, [])
        findings.absorb(part.findings, None, None)
        for identity, place in added:
            places[identity].append(place)
    ordered = in_split_order(splits)
    formats = " and ".join(dict.fromkeys(part.format for part in parts))
    return Dataset(
        source,
        formats,
        parts[0].task,
        names,
        ordered,
        tuple(ordered),
        findings,
        parts[0].has_names,
        keypoints=_keypoints(parts),
    )


def with_classes(sample: Sample, numbers: Array) -> Sample:
    """Give each object the number that `numbers` has for its class, and drop it where that is -1."""
    objects = replace(sample.objects, classes=numbers[sample.objects.classes])
    is_kept = objects.classes >= 0
    return replace(sample, objects=objects if is_kept.all() else objects[is_kept], image_id=None)


def _newer(old: Sample, new: Sample, findings: Findings) -> Sample:
    """Return what takes the place of an earlier dataset's sample. Drawing tools lose crowd regions, so those stay."""
    if new.unreviewed and not old.unreviewed:
        cause = "images are still marked as model-labelled, so the labels that a person made earlier stay"
        findings.add("warning", cause, new.path, "If you have checked them, convert with reviewed=True.", "image")
        return old
    findings.add("note", "images that a later dataset has too take its labels", old.path, unit="image")
    if len(new.objects) and _shapes_of(old.objects) - _shapes_of(new.objects):
        cause = "images lose their outlines or keypoints, which the later dataset lacks"
        findings.add("warning", cause, old.path, "Correct them in a format that holds those.", "image")
    if new.shape == old.shape and old.objects.is_crowd.any() and not new.objects.is_crowd.any():
        new = replace(new, objects=new.objects.extended(old.objects[old.objects.is_crowd]))
    # The old file stays, since the hold-out goes by its bytes and its name.
    is_same_view = new.shape == old.shape and (new.upright == old.upright or _ORIGINAL.search(new.path))
    return replace(new, path=old.path, upright=old.upright, grey=old.grey) if is_same_view else new


def _shapes_of(objects: Instances) -> set[str]:
    has_outlines = objects.polygons is not None or objects.masks is not None
    return {name for name, has in (("outlines", has_outlines), ("keypoints", objects.keypoints is not None)) if has}


def _joined_classes(parts: Sequence[Dataset], findings: Findings) -> tuple[tuple[str, ...], list[Array]]:
    """Return all the names, in the order in which they come, and each part's new class numbers."""
    if nameless := [part for part in parts if not part.has_names]:
        if len(nameless) < len(parts):
            raise DataError(f"The classes of {nameless[0].source} have no names to match by. List them in a data.yaml.")
        findings.add("warning", "the datasets' classes have no names, and are matched by their numbers")
    names: list[str] = []
    numbers = []
    for part in parts:
        loosely = {name_key(name): number for number, name in enumerate(names) if name not in part.names}
        own = []
        for name in part.names:
            number = names.index(name) if name in names else loosely.pop(name_key(name), len(names))
            if number == len(names):
                names.append(name)
            own.append(number)
        numbers.append(np.array(own, int))
    for part, own_numbers in zip(parts, numbers, strict=True):
        if lacking := [name for number, name in enumerate(names) if number not in own_numbers]:
            name = os.path.basename(part.source)
            findings.add("note", f"{name} lacks the classes {some_of(lacking)}, so its images count as showing none")
    return tuple(names), numbers


def _keypoints(parts: Sequence[Dataset]) -> KeypointScheme | None:
    """Take the first scheme, with what only a later one states."""
    having = [(part.source, part.keypoints) for part in parts if part.keypoints]
    if not having:
        return None
    first_source, joined = having[0]
    for source, scheme in having[1:]:
        if scheme.count != joined.count or len({scheme.flip_index, joined.flip_index} - {None}) > 1:
            raise DataError(f"{source} has other keypoints than {first_source}. Join only datasets of one kind.")
        fields = ("flip_index", "stated_sigmas", "skeleton")
        joined = replace(joined, **{name: getattr(joined, name) or getattr(scheme, name) for name in fields})
    return joined
