"""Reading video files, through OpenCV."""

import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import cv2

from lookonce.errors import DataError
from lookonce.geometry.types import Array
from lookonce.media.containers import is_cut_short
from lookonce.media.loaded import DEFAULT_FPS, FrameInfo
from lookonce.media.size_changes import SizeChanges
from lookonce.support.pool import ThreadPool

VIDEO_SUFFIXES = frozenset(".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .wmv .asf .flv .3gp".split())
_TRIES_AFTER_DAMAGE = 300  # OpenCV reports a damaged frame as it does the end of the file
_SEEK_BEYOND = 100  # frames
_HASHED_ROWS = 150  # of a large frame


def is_video_name(name: str) -> bool:
    """Say whether a file name is a video's. Hidden files are not."""
    return not name.startswith(".") and os.path.splitext(name)[1].lower() in VIDEO_SUFFIXES


class VideoFile:
    """A video file whose frames are read in order, and can be read again one by one."""

    def __init__(self, path: str, name: str | None = None) -> None:
        self.path = path
        self.name = name or path
        self._signature: tuple[int, int] | None = None
        self.changes_size = False  # in the frames read so far

    def frames(self, stride: int) -> Iterator[tuple[FrameInfo, Array]]:
        """Yield every `stride`-th frame as BGR pixels, upright and at its own size.

        A file that is cut short or damaged raises DataError after the frames that it has.
        """
        cursor = _Cursor(self, watch_size=os.path.isfile(self.path))  # a pipe cannot be read twice
        self._signature = _signature(self.path)
        while cursor.advance():
            if (cursor.number - 1) % stride == 0:
                yield FrameInfo(cursor.number, cursor.seconds, stride / cursor.fps, cursor.count), cursor.pixels()
        if is_cut_short(self.path):
            raise DataError(f"{self.name} is cut short: it ends after frame {cursor.number}. Copy it again.")
        if cursor.damaged or not cursor.number:
            raise DataError(f"{self.name} is damaged: only {cursor.number} frames could be decoded. Copy it again.")

    def reload_frame(self, frame: "StoredFrame") -> Array:
        """Read a frame again. Raises DataError if the file has changed since."""
        changed = DataError(
            f"{self.name} has changed or gone since it was predicted on, so frame {frame.frame_info.number} cannot be "
            "read again. Predict anew, or use stream=True and take each image as it comes."
        )
        if _signature(self.path) != self._signature:
            raise changed
        with _CACHE.lock:
            if _CACHE.frame is not frame:
                if (pixels := self._find_frame(frame)) is None:
                    raise changed
                _CACHE.frame = frame
                _CACHE.pixels = pixels
            return _CACHE.pixels

    def _find_frame(self, frame: "StoredFrame") -> Array | None:
        """Seek to a frame, or else count up to it from the start. Seeking is inexact, so the checksum must match."""
        cursor, wanted = _CACHE.cursor, frame.frame_info
        for exact in (False, True):
            if exact or cursor is None or cursor.video is not self or cursor.seconds >= wanted.seconds:
                cursor = _CACHE.cursor = _Cursor(self, watch_size=self.changes_size)
            if not exact and (wanted.seconds - cursor.seconds) * cursor.fps > _SEEK_BEYOND:
                cursor.seek(wanted.seconds - 1)
            while (cursor.number < wanted.number if exact else cursor.seconds < wanted.seconds) and cursor.advance():
                pass
            if cursor.has_frame and checksum(pixels := cursor.pixels()) == frame.checksum:
                return pixels
        return None


@dataclass(frozen=True, eq=False, slots=True)
class StoredFrame:
    """A reference to a frame of a video file. Calling it reads the pixels again."""

    video: VideoFile
    frame_info: FrameInfo
    checksum: int

    def __call__(self) -> Array:
        return self.video.reload_frame(self)


def checksum(pixels: Array) -> int:
    """Hash some rows of a frame, enough to recognise it."""
    return zlib.crc32(pixels[:: max(7, len(pixels) // _HASHED_ROWS)].tobytes())


def _signature(path: str) -> tuple[int, int] | None:
    return (os.path.getsize(path), os.stat(path).st_mtime_ns) if os.path.exists(path) else None


class _Cursor:
    """An open video file, and the current frame in it."""

    def __init__(self, video: VideoFile, *, watch_size: bool) -> None:
        self.video = video
        self._capture = cv2.VideoCapture()
        # As bytes, since OpenCV crashes on a name that is not UTF-8.
        path: Any = os.fsencode(video.path)
        with closing(ThreadPool(1)) as pool:  # each decodes a frame to open the file
            sizes = pool.submit(SizeChanges, path) if watch_size else None
            is_open = self._capture.open(path, cv2.CAP_FFMPEG)
        if not is_open:
            cut = os.access(video.path, os.R_OK) and is_cut_short(video.path)
            cause = "it is cut short, before its index of frames" if cut else "it is not a video that can be read"
            raise DataError(f"{video.name}: {cause}. Copy it again, or convert it to H.264.")
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        fps, count = self._capture.get(cv2.CAP_PROP_FPS), self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.fps = fps if 0 < fps <= 1000 else DEFAULT_FPS
        self.count = int(count) if 0 < count < 1e9 else None
        self.number = 0
        self.seconds = -1.0
        self.has_frame = self.damaged = False
        self._sizes = sizes.result() if sizes else None

    def advance(self) -> bool:
        """Move to the next frame that can be decoded, and say whether there is one."""
        failures = next((tries for tries in range(_TRIES_AFTER_DAMAGE) if self._capture.grab()), None)
        self.has_frame = failures is not None
        if failures is not None:
            stated = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            self.seconds = stated if stated > self.seconds else self.seconds + 1 / self.fps
            self.number += 1 + failures
            self.damaged |= failures > 0
            if self._sizes:
                self._sizes.advance(stated, after_damage=failures > 0)
        return self.has_frame

    def seek(self, seconds: float) -> None:
        self._capture.set(cv2.CAP_PROP_POS_MSEC, 1000 * seconds)

    def pixels(self) -> Array:
        retrieved, pixels = self._capture.retrieve()
        if not retrieved:
            raise DataError(f"{self.video.name}: frame {self.number} cannot be decoded. Convert the file to H.264.")
        if self._sizes and self._sizes.is_changed:
            self.video.changes_size = True
            return self._sizes.restored(pixels)
        return pixels


class _ReloadCache:
    """The one open file and one frame that all results share, so that memory does not grow with their number."""

    lock = threading.Lock()
    cursor: _Cursor | None = None
    frame: StoredFrame | None = None
    pixels: Array


_CACHE = _ReloadCache()
