"""Instance masks as PNG files, in a folder beside the images. Each value or colour but black is one object."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Entry, Label, Layout, SplitContent
from lookonce.datasets.parsing.annotations import NAMELESS_CLASS, number_classes
from lookonce.datasets.parsing.folders import DatasetFolder, group_by_split, split_named, stem_of
from lookonce.datasets.parsing.format import DatasetFormat
from lookonce.geometry.masks import PixelMask
from lookonce.geometry.run_lengths import encode_mask
from lookonce.geometry.types import Array
from lookonce.media.images import read_values
from lookonce.support.documents import DocumentError, read_text

_IMAGES = re.compile(r"(png|jpeg)?images?|imgs?", re.IGNORECASE)
_MASKS = re.compile(r"(ped|instance[_ -]?)?masks?|instances|segmentationobject", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[_-](masks?|instances?)$", re.IGNORECASE)
_VOC_VOID = 255  # the outline around each of Pascal VOC's objects
_SPECK = 4  # pixels
_SCATTERED_PARTS = 3


class MaskImages(DatasetFormat):
    name = "PNG masks"
    takes_data_yaml = False

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout | None:
        """Pair `images/a.jpg` with `masks/a.png` or `masks/a_mask.png`; or `a/images/a.png` with all of `a/masks`."""
        images, masks = defaultdict(list), defaultdict(list)
        for path in folder.images:
            if place := _place(path, folder.root, _IMAGES):
                images[place].append(path)
            elif (place := _place(path, folder.root, _MASKS)) and path.lower().endswith(".png"):
                masks[place].append(path)
        files_of: dict[str, list[str]] = {}
        for place, own in images.items():
            by_stem = {_MASK_ENDING.sub("", stem_of(mask)): [mask] for mask in masks[place]}
            for image in own:
                files_of[image] = masks[place] if len(own) == 1 else by_stem.get(stem_of(image), [])
        if folder.task == "classify" or not any(files_of.values()):
            return None

        splits = group_by_split(files_of, folder.root, findings)
        entries = {split: list(_entries(members, files_of, findings.about(split))) for split, members in splits.items()}
        strays = sorted({mask for own in masks.values() for mask in own}.difference(*files_of.values()))
        readers = {split: partial(SplitContent, own, len(own), strays) for split, own in entries.items()}
        return Layout(self.name, number_classes(entries, None, findings), dict(readers))


def _place(path: str, root: Path, kind: re.Pattern[str]) -> tuple[str, ...] | None:
    """Return a file's folders without the one of this kind, which is the last or has only a split's name after it."""
    folders = path[len(str(root)) :].split(os.sep)[:-1]
    index = len(folders) - (2 if len(folders) > 1 and split_named(folders[-1]) else 1)
    return (*folders[:index], *folders[index + 1 :]) if kind.fullmatch(folders[index]) else None


def _entries(images: list[str], files_of: dict[str, list[str]], findings: Findings) -> Iterator[Entry]:
    objects = scattered = 0
    for image in images:
        if not (files := files_of[image]):
            yield Entry(image, None, f"{stem_of(image)}.png")
            continue
        labels = []
        try:
            for file in files:
                values = read_values(file)
                classes, names = _voc_classes(file, values)
                for value, left, top, flags in _objects(file, values, is_one_object=len(files) > 1):
                    objects, scattered = objects + 1, scattered + (classes is None and _is_scattered(flags))
                    name = NAMELESS_CLASS
                    if classes is not None:
                        within = classes[top : top + flags.shape[0], left : left + flags.shape[1]][flags]
                        name = names.get(number := int(np.median(within)), str(number))
                    mask, place = PixelMask(flags, left, top), f"{file}: value {value}"
                    labels.append(Label(place, name, mask.window, encoded_mask=encode_mask(mask, values.shape)))
        except DocumentError as error:
            findings.unreadable(error)
            continue
        yield Entry(image, labels, files[0], values.shape)
    if 2 * scattered > objects:
        cause = "it is in doubt whether the masks' values are objects or classes: most lie in three or more places"
        findings.add("error", cause, files_of[images[0]] and files_of[images[0]][0], "Give each object its own value.")


def _objects(file: str, values: Array, *, is_one_object: bool) -> Iterator[tuple[int, int, int, Array]]:
    """Yield each object's value, the left and top of its box, and its pixels there.

    Of a mask that is only black and white, each connected part is an object, unless the file is one of several.
    """
    found, counts = np.unique(values[values != 0], return_counts=True)
    if len(found) > 8 and np.median(counts) <= _SPECK**2:
        raise DocumentError(
            file, "the mask has soft edges, or was a JPEG", "Save it with one flat value for each object."
        )
    if is_one_object:
        values, found = values != 0, found[:1] != 0
    elif found.tolist() in ([0xFF], [0xFFFFFF]):
        count, values = cv2.connectedComponents((values != 0).view(np.uint8))
        found = np.arange(1, count)
    for value in found.tolist():
        flags = values == value
        left, top, width, height = cv2.boundingRect(flags.view(np.uint8))
        yield int(value), left, top, flags[top : top + height, left : left + width]


def _is_scattered(flags: Array) -> bool:
    areas = cv2.connectedComponentsWithStats(np.ascontiguousarray(flags).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int(np.count_nonzero(areas > 0.05 * areas.sum())) >= _SCATTERED_PARTS


def _voc_classes(file: str, values: Array) -> tuple[Array | None, dict[int, str]]:
    """For a mask in `SegmentationObject`, read its twin of classes and their names, and clear its outlines in place."""
    path = Path(file)
    if (
        path.parent.name != "SegmentationObject"
        or not (twin := path.parents[1] / "SegmentationClass" / path.name).exists()
    ):
        return None, {}
    if (classes := read_values(twin)).shape != values.shape:
        raise DocumentError(twin, "the mask of classes is not of the size of that of objects", "Export both again.")
    names: dict[int, str] = {}
    if (listing := path.parents[1] / "labelmap.txt").exists():
        rows = re.findall(r"^([^#:\n]+):(\d+),(\d+),(\d+)", read_text(listing), re.MULTILINE)
        names = {number: row[0] for number, row in enumerate(rows)}
        if classes.dtype == np.int32:  # colours, and not the indices of a palette
            names = {int(red) << 16 | int(green) << 8 | int(blue): name for name, red, green, blue in rows}
    if classes.dtype == np.uint8:
        values[classes == _VOC_VOID] = 0
    return classes, names
