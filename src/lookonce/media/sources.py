"""Turning whatever a user passes as `source` into a sequence of images, which are read only when needed."""

import glob
import io
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from lookonce.addresses import without_secrets
from lookonce.errors import DataError, MissingFileError, UsageError
from lookonce.geometry.types import Array
from lookonce.media.finding import matching_files, natural_order
from lookonce.media.images import from_array, from_pillow, from_tensor, is_image_name, read_image
from lookonce.media.live import LiveSources
from lookonce.media.loaded import LoadedImage
from lookonce.media.remote import LIVE_SCHEMES, UrlKinds, downloaded_video, is_url
from lookonce.media.video import StoredFrame, VideoFile, checksum, is_video_name
from lookonce.support.archives import is_zip, unpacked
from lookonce.support.device import is_tensor
from lookonce.support.documents import read_bytes, read_text
from lookonce.support.files import missing
from lookonce.support.threads import in_groups

MAX_IMAGE_BYTES = 2 << 30


@dataclass(frozen=True)
class Input:
    """One image or frame of a source: still to be read, or in memory already."""

    name: str  # a path or a URL, or a made-up name for pixels in memory
    image: LoadedImage | None = None  # where it is in memory already
    found: bool = False  # in a folder, a pattern or a file, so that the caller has no list to keep in step
    error: DataError | None = None  # what ended a video early

    @property
    def is_file(self) -> bool:
        return self.image is None

    def read(self) -> LoadedImage:
        """Return the decoded image. Raises DataError if it cannot be read."""
        if self.error:
            raise self.error
        if self.image:
            return self.image
        if is_url(self.name):
            from lookonce.support.download import download

            encoded = download(self.name)
        else:
            encoded = read_bytes(self.name, MAX_IMAGE_BYTES)
        name = without_secrets(self.name)
        return LoadedImage(name, *read_image(encoded, name=name))


@dataclass(frozen=True)
class Source:
    """The inputs of one call: a sequence, live sources, or the batches of an iterator."""

    inputs: Iterable[Input]
    count: int | None  # unknown for an iterator, and where there are videos
    live: LiveSources | None = None  # in place of the inputs
    # In place of the inputs: those of an iterator's items, a batch at a time. Its next item may not exist yet.
    batches: Iterator[Iterable[Input]] | None = None

    def images_at_once(self, batch: int) -> int | None:
        """Say how many images are at hand together, or None if that is unknown."""
        if self.live:
            return len(self.live)
        return batch if self.batches else self.count


class _Video(NamedTuple):
    name: str
    found: bool


class _Live(NamedTuple):
    address: str


_Entry: TypeAlias = Input | _Video | _Live


def open_source(source: Any, stride: int = 1, buffered: bool = False, batch: int = 1) -> Source:
    """Find what a source names. An iterator is asked for `batch` items at a time, and only when they are needed."""
    if source is None:
        raise UsageError("This needs a source, such as source=photo.jpg. (cv2.imread gives None for a bad path.)")
    if isinstance(source, io.IOBase):  # such as an upload. It is an iterator too, of lines
        source = source.getvalue() if isinstance(source, io.BytesIO) else source.read()
    expand = partial(_expand, numbers=count(), kinds=UrlKinds(), copy_arrays=isinstance(source, Iterator))
    if isinstance(source, Iterator):
        items = (list(expand(item)) for item in source)
        batches = (_inputs(chain.from_iterable(group), stride) for group in in_groups(items, batch))
        return Source((), None, batches=batches)
    listed = list(expand(source))
    if addresses := [entry.address for entry in listed if isinstance(entry, _Live)]:
        if len(addresses) < len(listed):
            raise _live_among_files_error(addresses[0])
        return Source((), None, LiveSources(addresses, stride, buffered))
    has_videos = any(isinstance(entry, _Video) for entry in listed)
    return Source(_inputs(listed, stride), None if has_videos else len(listed))


def _live_among_files_error(address: str) -> UsageError:
    return UsageError(
        f"{address} is a live source, which has no end. Give those in a list of their own, apart from files."
    )


def _inputs(entries: Iterable[_Entry], stride: int) -> Iterator[Input]:
    """Yield each image, and each frame of each video. A video that fails yields an input with its error."""
    for entry in entries:
        if isinstance(entry, _Live):
            raise _live_among_files_error(entry.address)
        if isinstance(entry, Input):
            yield entry
            continue
        try:
            video = downloaded_video(entry.name) if is_url(entry.name) else VideoFile(entry.name)
            for frame_info, pixels in video.frames(stride):
                reload = StoredFrame(video, frame_info, checksum(pixels))
                yield Input(
                    video.name, LoadedImage(video.name, pixels, pixels.shape[:2], reload, frame_info), entry.found
                )
        except DataError as error:
            yield Input(entry.name, found=entry.found, error=error)


def _expand(source: Any, numbers: Iterator[int], kinds: UrlKinds, copy_arrays: bool) -> Iterator[_Entry]:
    """Yield the images, videos and live sources in a source. `numbers` counts the images that have no name."""
    if isinstance(source, str | os.PathLike) or type(source) is int:
        yield from _named_entries(str(source) if isinstance(source, int) else os.fspath(source), kinds)
    elif isinstance(source, Image.Image):
        yield _in_memory(getattr(source, "filename", "") or f"image{next(numbers)}.jpg", from_pillow(source))
    elif isinstance(source, bytes | bytearray | memoryview):
        yield _in_memory(f"image{next(numbers)}.jpg", read_image(bytes(source))[0])
    elif is_tensor(source):
        for image in source if source.ndim == 4 else [source]:
            yield _in_memory(f"image{next(numbers)}.jpg", from_tensor(image))
    elif isinstance(source, np.ndarray) and source.ndim < 4:
        # A generator may fill the same buffer with its next frame, while a result still shows this one.
        yield _in_memory(f"image{next(numbers)}.jpg", from_array(source.copy() if copy_arrays else source))
    elif isinstance(source, list | tuple | Iterator | np.ndarray):
        for part in source:
            yield from _expand(part, numbers, kinds, copy_arrays or isinstance(source, Iterator))
    else:
        raise UsageError(
            f"A source of type {type(source).__name__} cannot be read. Give an image, a video, a folder, a pattern, "
            "a URL, a camera's number, a BGR NumPy array, a PIL image, an RGB tensor, a file's bytes, or a list."
        )


def _in_memory(name: str, pixels: Array) -> Input:
    return Input(name, LoadedImage(name, pixels, pixels.shape[:2]))


def _is_address(name: str) -> bool:
    return "://" in name or (name.isdecimal() and not os.path.exists(name))


def _address_entry(name: str, kinds: UrlKinds, found: bool) -> _Entry:
    if not (is_url(name) or name.isdecimal() or name.lower().startswith(LIVE_SCHEMES)):
        raise UsageError(
            f"{name} cannot be opened. An address starts with http://, https://, {', '.join(LIVE_SCHEMES)}."
        )
    kind = kinds.of(name) if is_url(name) else "live"
    if kind == "live":
        return _Live(name)
    return _Video(name, found) if kind == "video" else Input(name, found=found)


def _file_entry(path: str, found: bool) -> _Entry:
    return _Video(path, found) if is_video_name(os.path.basename(path)) else Input(path, found=found)


def _is_media(name: str) -> bool:
    return is_image_name(name) or is_video_name(name)


def _named_entries(name: str, kinds: UrlKinds) -> list[_Entry]:
    """List what an address, a file, a folder, a list file or a glob pattern names."""
    if _is_address(name):
        return [_address_entry(name, kinds, found=False)]
    path = Path(name).expanduser()
    if path.is_dir():
        files = [entry.path for entry in os.scandir(path.absolute()) if _is_media(entry.name)]
        files = [file for file in files if not os.path.isdir(file)]
        if not files:
            pattern = path / "**" / "*"
            raise DataError(f"The folder {path} holds no images or videos. To search its subfolders, give '{pattern}'.")
    elif is_zip(path):
        files = matching_files(Path(glob.escape(str(unpacked(path))), "**"))
        if not (files := [file for file in files if _is_media(os.path.basename(file))]):
            raise DataError(f"{path} holds no images or videos. Check that it is the right file.")
    elif path.is_file() and path.suffix.lower() in (".txt", ".streams"):
        return _listed_entries(path, kinds)
    elif path.exists():
        return [_file_entry(str(path.absolute()), found=False)]
    elif glob.has_magic(name):
        files = [file for file in matching_files(path) if _is_media(os.path.basename(file))]
        if not files:
            raise MissingFileError(f"No image or video matches {name} (looked from {Path.cwd()}). Check the pattern.")
    elif re.search(r"\w\w:.*@", name):  # not quoted, since it may hold a password
        raise UsageError("The source is no file, and no address either. Write it as rtsp://user:password@host/path.")
    else:
        raise missing(path, "source")
    return [_file_entry(file, found=True) for file in sorted(files, key=natural_order)]


def _listed_entries(path: Path, kinds: UrlKinds) -> list[_Entry]:
    """Read a text file with an address, or a path from its own folder, on each line."""
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not lines:
        raise DataError(f"The list {path} names no images. Write one path or address on each line.")
    entries = []
    for line in lines:
        if _is_address(line):
            entries.append(_address_entry(line, kinds, found=True))
        else:
            file = path.absolute().parent / line.replace("\\", "/")
            entries.append(_file_entry(str(file), found=True))
    return entries
