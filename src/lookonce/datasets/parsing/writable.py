"""The base class of the formats that lookonce also writes, and what their writers are given."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from lookonce.datasets.layout import Label
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.types import Shape

# What a label may have beyond a class and an upright box. "parts" are several polygons for one object.
Feature = Literal[
    "polygons", "parts", "rotated", "masks", "keypoints", "skeleton", "crowds", "difficult", "class order", "grey"
]


class WrittenImage(NamedTuple):
    """An image in the new dataset. Its file is not there yet."""

    path: Path  # from the dataset's folder
    shape: Shape
    labels: list[Label]  # in pixels, with class numbers, and with only such features as the format holds
    unreviewed: bool


@dataclass(frozen=True)
class Contents:
    names: tuple[str, ...]
    splits: dict[str, list[WrittenImage]]
    keypoints: KeypointScheme | None
    grey: bool
    files: dict[str, bytes] = field(default_factory=dict, init=False)  # those saved, by their paths from the folder

    def name_of(self, label: Label) -> str:
        return self.names[int(label.category)]

    def save(self, path: str | Path, content: str | bytes) -> None:
        self.files[str(path)] = content.encode() if isinstance(content, str) else content

    def save_json(self, path: str | Path, content: Any) -> None:
        self.save(path, json.dumps(content, allow_nan=False))


class WritableFormat(ABC):
    """A format with a writer. What it writes, its reader must read back within half a pixel."""

    name: str
    key: str  # in `format=`
    holds: frozenset[Feature]
    has_one_shape = False  # whether keypoints leave no room for a polygon
    needs_web_images = False  # whether the tool shows only what a browser does

    @abstractmethod
    def image_folder(self, split: str) -> str:
        """Return where a split's images go."""

    @abstractmethod
    def write(self, contents: Contents) -> None:
        """Save the label files in `contents`."""

    def steps(self, folder: Path) -> list[str]:
        """Say how to correct the labels in the format's tool, and how to get them back."""
        return []


def rounded(value: float) -> float:
    """Round a coordinate to a hundredth of a pixel."""
    return round(float(value), 2)


def xml_bytes(root: Any) -> bytes:
    from lxml import etree

    return etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True)
