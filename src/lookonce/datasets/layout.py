"""What a format's reader returns: labels as they were written, before any check against their images."""

import cmath
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.types import Shape

MAX_CLASSES = 100_000


@dataclass(slots=True)
class Label:
    """One labelled object, in pixels unless the layout is `in_fractions`.

    It holds plain numbers, because making small arrays would take most of a large scan's time.
    """

    place: str  # the file and line, for messages
    category: int | str  # a class number, or a name where the format has no numbers
    box: tuple[float, float, float, float] | None  # x1, y1, x2, y2; None for a label of the whole image
    polygons: Sequence[Sequence[float]] = ()  # each x1, y1, x2, y2, ...
    keypoints: Sequence[float] = ()  # x, y, visibility, ...
    rotated: bool = False  # whether the polygon is the four corners of a rotated box
    encoded_mask: Any = None  # in COCO's run-length encoding
    crowd: bool = False
    area: float | None = None
    difficult: bool = False


@dataclass(slots=True)
class Entry:
    """One image with its labels."""

    image: str
    labels: list[Label] | None  # None where the label file is missing
    label_file: str = ""  # where it is, or where it was looked for
    stated_shape: Shape | None = None
    image_id: int | str | None = None
    unreviewed: bool = False  # whether a model made the labels, and no person has checked them
    split: str | None = None  # where the label file says
    classes: tuple[str, ...] = ()  # those that the label file declares, in its order
    points: tuple[str, ...] = ()  # the names of the keypoints, likewise


@dataclass
class SplitContent:
    """The images of one split. The entries may be read while they are iterated."""

    entries: Iterable[Entry]
    count: int
    stray_labels: list[str] = field(default_factory=list)  # label files without an image
    stray_classes: list[tuple[int, str]] = field(default_factory=list)  # the class and the place of each row in those


@dataclass
class Layout:
    """An opened dataset: its classes, and a function that reads each split."""

    format: str
    names: list[str] | None  # None where the classes are only numbered
    splits: dict[str, Callable[[], SplitContent]]  # read on demand
    in_fractions: bool = False  # whether coordinates are fractions of the image
    category_ids: dict[str, dict[int, int]] = field(default_factory=dict)
    keypoints: KeypointScheme | None = None
    stated_classes: int | None = None  # how many there are, where they have no names
    grey: bool = False  # whether the images are to be read as one channel
    task: str = "detect"  # what the labels are checked for, unless the user says
    file_per_image: bool = True  # False where one label file serves many images
    data_yaml: Path | None = None  # the file that describes the dataset, if there is one


def enclosing_box(outline: Sequence[float]) -> tuple[float, float, float, float]:
    """Return x1, y1, x2, y2 of the upright box around the points x1, y1, x2, y2, ..."""
    xs, ys = outline[::2], outline[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def box_outline(box: Sequence[float]) -> list[float]:
    """Return the corners of x1, y1, x2, y2 as a polygon, clockwise from the top left."""
    x1, y1, x2, y2 = box
    return [x1, y1, x2, y1, x2, y2, x1, y2]


def rotate_box(label: Label, degrees: float) -> Label:
    """Rotate an upright box clockwise about its centre, as CVAT's `rotation` attribute asks."""
    if not degrees % 360 or label.box is None or label.polygons:
        return label
    x1, y1, x2, y2 = label.box
    centre = complex(x1 + x2, y1 + y2) / 2
    rotation = cmath.rect(1, math.radians(degrees))
    corners = [centre + (complex(x, y) - centre) * rotation for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))]
    outline = [value for corner in corners for value in (corner.real, corner.imag)]
    return replace(label, box=enclosing_box(outline), polygons=[outline], rotated=True)


def already_read(entries: list[Entry], stray_labels: Sequence[str] = ()) -> Callable[[], SplitContent]:
    """Wrap entries that are in memory as a split's reading function."""
    return lambda: SplitContent(entries, len(entries), list(stray_labels))
