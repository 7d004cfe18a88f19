"""Finding the images that show nearly the same thing: near-duplicates, runs of frames, and augmented copies."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import cv2
import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.errors import DataError
from lookonce.geometry.types import Array
from lookonce.support.console import progress
from lookonce.support.threads import map_ahead, usable_cores

# Both are correlations of thumbnails. Unrelated photos of one kind stay under 0.5, and plain studio shots under 0.8.
_DUPLICATE = 0.85
_NEXT_FRAME = 0.75
_SIDE = 32  # of a thumbnail
_SHIFT = 6  # how far the camera may move between frames, in a thumbnail's pixels
_PAIRS_AT_ONCE = 1 << 23
_PROGRESS_FROM = 500
# What Roboflow and augmentation scripts add to the name of a photo.
_COPY_SUFFIX = re.compile(
    r"((_jpe?g|_png|_bmp|_webp)*\.rf\.[0-9a-f]+|[_-](aug(mented)?[_-]?\d{0,2}|[hv]?flip(ped)?|rot(ated)?[_-]?\d{0,3}))+$",
    re.IGNORECASE,
)


def source_of(path: str) -> str:
    """Return an image's path without its suffix, and without what marks it as a copy of another."""
    folder, name = os.path.split(os.path.splitext(path)[0])
    return os.path.join(folder, _COPY_SUFFIX.sub("", name))


def name_order(path: str) -> tuple[list[int | str], str]:
    """Return a sort key that puts frame 2 before frame 10, and copies right after their source."""
    parts = re.split(r"(\d+)", source_of(path))
    return [int(part) if part.isdecimal() else part for part in parts], path


def find_groups(samples: Sequence[Sample]) -> list[list[int]]:
    """Partition the samples, which are in `name_order`, into groups of ascending indices."""
    thumbnails = []
    with progress("Looking for similar images", len(samples), visible=len(samples) >= _PROGRESS_FROM) as update:
        for thumbnail in map_ahead(_thumbnail, samples, usable_cores()):
            thumbnails.append(thumbnail)
            update(len(thumbnails))
    group_ids = np.arange(len(samples))  # each group goes by its first member
    for linked in chain(_neighbours(samples, thumbnails), _duplicates(thumbnails)):
        _join(group_ids, linked)
    for linked in _interruptions(samples, _members(group_ids)):
        _join(group_ids, linked)
    return _members(group_ids)


def _join(group_ids: Array, linked: Array) -> None:
    """Merge, in place, the groups of the linked indices."""
    joined = group_ids[linked]
    if joined.min() < joined.max():
        group_ids[np.isin(group_ids, joined, kind="table")] = joined.min()


def _members(group_ids: Array) -> list[list[int]]:
    groups: dict[int, list[int]] = {}
    for index, group_id in enumerate(group_ids.tolist()):
        groups.setdefault(group_id, []).append(index)
    return list(groups.values())


def _thumbnail(sample: Sample) -> Array:
    """Return a small grey square without its shading, so that similar lighting does not count as likeness."""
    try:
        grey = cv2.cvtColor(sample.read().pixels, cv2.COLOR_BGR2GRAY)
    except DataError:  # training names all broken images at once
        return np.zeros((_SIDE, _SIDE), np.float32)
    small = cv2.resize(_without_padding(grey), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return small - cv2.GaussianBlur(small, (0, 0), _SIDE / 8)


def _without_padding(grey: Array) -> Array:
    """Crop the two bars of a letterbox, whose edges would make all padded images alike."""
    top = _bar_width(grey)
    left = _bar_width(grey.T)
    if top and left:  # an object on a plain background
        return grey
    return grey[top : len(grey) - top, left : grey.shape[1] - left]


def _bar_width(lines: Array) -> int:
    is_varied = np.ptp(lines, axis=1) > 16  # more than JPEG's noise
    return int(min(is_varied.argmax(), is_varied[::-1].argmax()))


def _neighbours(samples: Sequence[Sample], thumbnails: list[Array]) -> Iterator[Array]:
    """Yield the pairs that follow each other by name, and are copies of one source or consecutive frames."""
    for first, second in pairwise(range(len(samples))):
        is_copy = source_of(samples[first].path) == source_of(samples[second].path)
        if is_copy or _shifted_correlation(thumbnails[first], thumbnails[second]) > _NEXT_FRAME:
            yield np.array([first, second])


def _shifted_correlation(first: Array, second: Array) -> float:
    """Return the correlation of the part that two thumbnails share, at the shift that aligns them best."""
    inner = slice(_SHIFT, -_SHIFT)
    scores = cv2.matchTemplate(first, second[inner, inner], cv2.TM_CCOEFF_NORMED)
    down, right = (int(place) - _SHIFT for place in np.unravel_index(scores.argmax(), scores.shape))
    first_part = _unit_vector(_shifted_part(first, down, right))
    second_part = _unit_vector(_shifted_part(second, -down, -right))
    return float(first_part @ second_part)


def _shifted_part(thumbnail: Array, down: int, right: int) -> Array:
    """Return the part of a thumbnail that a copy of it covers, when moved by these offsets."""
    return thumbnail[max(down, 0) : _SIDE + min(down, 0), max(right, 0) : _SIDE + min(right, 0)]


def _duplicates(thumbnails: list[Array]) -> Iterator[Array]:
    """Yield the sets of images that match under any flip or quarter turn, whatever their names."""
    side = _SIDE // 2
    count = len(thumbnails)
    vectors = np.array([_unit_vector(cv2.resize(image, (side, side))) for image in thumbnails])
    step = max(_PAIRS_AT_ONCE // count, 1)
    for start in range(0, count, step):
        block = vectors[start : start + step].reshape(-1, side, side)
        matches = np.zeros((len(block), count - start), bool)
        for mirrored in (block, block[:, ::-1]):
            for turns in range(4):
                views = np.rot90(mirrored, turns, axes=(1, 2)).reshape(len(block), -1)
                matches |= views @ vectors[start:].T > _DUPLICATE
        for row in np.flatnonzero(matches.sum(axis=1) > 1):
            yield start + np.flatnonzero(matches[row])


def _interruptions(samples: Sequence[Sample], groups: list[list[int]]) -> Iterator[Array]:
    """Yield the short gaps in a run of frames, as when a passing car fills the view."""
    series = [(re.sub(r"\d+", "", source_of(sample.path)), sample.shape) for sample in samples]
    group_of = {index: group for group in groups for index in group}
    for group in groups:
        for before, after in pairwise(group):
            gap = range(before + 1, after)
            if 0 < len(gap) < len(group) and all(
                series[index] == series[before] and before < group_of[index][0] and group_of[index][-1] < after
                for index in gap
            ):
                yield np.arange(before, after)


def _unit_vector(image: Array) -> Array:
    """Centre and normalise an image, so that a dot product is a correlation. A blank one gives nearly zeros."""
    centred = image.ravel() - image.mean()
    return centred / max(float(np.linalg.norm(centred)), 1.0)
