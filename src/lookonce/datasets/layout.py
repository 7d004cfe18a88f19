"""What a format's reader hands over: labels as they were written, before any check against their images."""

import cmath
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.types import Shape

MAX_CLASSES = 100_000


@dataclass(slots=True)
class Label:
    """One object. Plain numbers, because arrays of a few rows would take most of a large scan's time."""

    place: str  # file and line
    category: int | str  # a class number, or a name where the format has no numbers
    box: tuple[float, float, float, float] | None  # x1, y1, x2, y2; None for a label of the whole image
    polygons: Sequence[Sequence[float]] = ()  # each x1, y1, x2, y2, ...
    keypoints: Sequence[float] = ()  # x, y, visibility, ...
    rotated: bool = False  # whether the polygon is the four corners of a rotated box
    encoded_mask: Any = None
    crowd: bool = False
    area: float | None = None
    difficult: bool = False


@dataclass(slots=True)
class Entry:
    """One image."""

    image: str
    labels: list[Label] | None  # None where the label file is missing
    label_file: str = ""  # where it is, or where it was looked for
    stated_shape: Shape | None = None
    image_id: int | str | None = None


@dataclass
class SplitContent:
    entries: Iterable[Entry]
    count: int
    stray_labels: list[str] = field(default_factory=list)  # label files without an image
    stray_classes: list[tuple[int, str]] = field(default_factory=list)  # the class and the place of each row in those


@dataclass
class Layout:
    format: str
    names: list[str] | None  # None where the classes are only numbered
    splits: dict[str, Callable[[], SplitContent]]  # read on demand
    in_fractions: bool = False  # whether coordinates are fractions of the image
    category_ids: dict[str, dict[int, int]] = field(default_factory=dict)
    keypoints: KeypointScheme | None = None
    stated_classes: int | None = None  # how many there are, where they have no names
    grey: bool = False  # whether the images are to be read as one channel


def enclosing_box(outline: Sequence[float]) -> tuple[float, float, float, float]:
    xs, ys = outline[::2], outline[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def turned(label: Label, degrees: float) -> Label:
    """CVAT stores a rotated box as an upright one, with a `rotation` clockwise about its centre."""
    if not degrees % 360 or label.box is None or label.polygons:
        return label
    x1, y1, x2, y2 = label.box
    centre, turn = complex(x1 + x2, y1 + y2) / 2, cmath.rect(1, math.radians(degrees))
    corners = [centre + (complex(x, y) - centre) * turn for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2))]
    outline = [value for corner in corners for value in (corner.real, corner.imag)]
    return replace(label, box=enclosing_box(outline), polygons=[outline], rotated=True)


def already_read(entries: list[Entry], stray_labels: Sequence[str] = ()) -> Callable[[], SplitContent]:
    return lambda: SplitContent(entries, len(entries), list(stray_labels))
