"""From whatever a user passes as `source` to a sequence of pictures that are read only when asked."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from lookonce.errors import DataError, MissingFileError, UsageError
from lookonce.geometry.types import Array, Shape
from lookonce.media.images import from_pillow, is_image_name, read_image, to_eight_bits
from lookonce.support.documents import read_bytes, read_text
from lookonce.support.files import missing

MAX_IMAGE_BYTES = 2 << 30
_VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv")


@dataclass(frozen=True)
class Picture:
    name: str
    pixels: Array  # BGR; smaller than `shape` if it was decoded at a reduced size
    shape: Shape
    encoded: bytes | None = None  # kept only where `pixels` is reduced

    def full_pixels(self) -> Array:
        return self.pixels if self.encoded is None else read_image(self.encoded, name=self.name)[0]


@dataclass(frozen=True)
class Input:
    name: str  # a path or a URL, or a made-up name for pixels in memory
    pixels: Array | None = None
    found: bool = False  # in a folder, a pattern or a file, so that the caller has no list to keep in step

    def read(self, fit: Shape | None) -> Picture:
        if self.pixels is not None:
            return Picture(self.name, self.pixels, self.pixels.shape[:2])
        if is_url(self.name):
            from lookonce.support.download import download

            encoded = download(self.name)
        else:
            encoded = read_bytes(self.name, MAX_IMAGE_BYTES)
        pixels, shape = read_image(encoded, name=self.name, fit=fit)
        return Picture(self.name, pixels, shape, None if pixels.shape[:2] == shape else encoded)


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def find_inputs(source: Any) -> tuple[Iterable[Input], int | None]:
    """The inputs, and their number. An iterator is followed lazily, and its number is unknown."""
    inputs = _expand(source, count(), lazy=isinstance(source, Iterator))
    if isinstance(source, Iterator):
        return inputs, None
    listed = list(inputs)
    return listed, len(listed)


def _expand(source: Any, numbers: Iterator[int], lazy: bool) -> Iterator[Input]:
    if isinstance(source, str | os.PathLike):
        yield from _named(os.fspath(source))
    elif isinstance(source, Image.Image):
        yield Input(getattr(source, "filename", "") or f"image{next(numbers)}.jpg", from_pillow(source))
    elif isinstance(source, np.ndarray) and source.ndim < 4:
        # A generator may fill the same buffer with its next frame while this one is still under way.
        yield Input(f"image{next(numbers)}.jpg", _from_array(source.copy() if lazy else source))
    elif isinstance(source, list | tuple | Iterator | np.ndarray):
        for part in source:
            yield from _expand(part, numbers, lazy)
    else:
        raise UsageError(
            f"A source of type {type(source).__name__} cannot be read. Give an image file, a folder, a pattern, a URL, "
            "a BGR NumPy array, a PIL image, or a list of these."
        )


def _named(name: str) -> list[Input]:
    if is_url(name):
        return [Input(name)]
    path = Path(name).expanduser()
    if path.is_dir():
        files = [
            entry.path for entry in os.scandir(path.absolute()) if is_image_name(entry.name) and not entry.is_dir()
        ]
        if not files:
            raise DataError(f"The folder {path} holds no images. To search its subfolders, give '{path / '**' / '*'}'.")
    elif path.suffix.lower() in _VIDEO_SUFFIXES or (name.isdigit() and not path.exists()) or "://" in name:
        raise UsageError(f"{name} is a video or a camera, which this version does not open. Pass its frames as arrays.")
    elif path.is_file() and path.suffix.lower() == ".txt":
        lines = [line.strip().replace("\\", "/") for line in read_text(path).splitlines() if line.strip()]
        if not lines:
            raise DataError(f"The list {path} names no images. Write one path on each line.")
        return [Input(line if is_url(line) else str(path.absolute().parent / line), found=True) for line in lines]
    elif path.exists():
        return [Input(str(path.absolute()))]
    elif glob.has_magic(name):
        matches = glob.glob(str(path), recursive=True)
        files = [os.path.abspath(match) for match in matches if is_image_name(os.path.basename(match))]
        if not files:
            raise MissingFileError(f"No image matches {name} (looked from {Path.cwd()}). Check the pattern.")
    else:
        raise missing(path, "source")
    return [Input(file, found=True) for file in sorted(files)]


def _from_array(array: Array) -> Array:
    channels = 1 if array.ndim == 2 else array.shape[-1] if array.ndim == 3 else 0
    if channels not in (1, 3, 4) or array.size == 0 or array.dtype.kind not in "uif":
        raise UsageError(
            f"An array of shape {array.shape} and type {array.dtype} is not an image. "
            "Give height × width × 3 bytes in BGR order, as cv2.imread returns them."
        )
    pixels = np.ascontiguousarray(array if array.dtype == np.uint8 else to_eight_bits(array))
    if channels == 4:
        return from_pillow(Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA)))
    return pixels if channels == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
