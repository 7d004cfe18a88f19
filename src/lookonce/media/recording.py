"""Writing an MP4 in which each frame keeps its timestamp."""

import weakref
from concurrent.futures import Future
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from lookonce.errors import LookonceError
from lookonce.geometry.letterbox import resize
from lookonce.geometry.types import Array, Shape
from lookonce.media.containers import is_finished_mp4
from lookonce.media.loaded import FrameInfo
from lookonce.media.output import mark_partial
from lookonce.support.console import notice, warn
from lookonce.support.files import writing
from lookonce.support.pool import ThreadPool

LONGEST_GAP_SECONDS = 60  # of a live source that was away; an MP4 cannot hold a frame for hours
_TICKS = 90_000  # in a second
_SECONDS_PER_KEYFRAME = 2


class Recording:
    """An MP4 file that is being written, by a thread of its own.

    If nobody closes it, the file is finished when the object or the program ends. A file that cannot be written to its
    end is renamed to `NAME.mp4.partial`.
    """

    def __init__(self, path: Path, shape: Shape, first: FrameInfo) -> None:
        self._shape = shape
        self._start = self._latest = first.seconds
        self._writer = _Writer(path, _even(shape), first)
        self._finish = weakref.finalize(self, self._writer.close_abandoned)

    def add(self, pixels: Array, frame_info: FrameInfo) -> None:
        """Queue a BGR frame, which must not change afterwards. One of another size than the first gets black bars."""
        rows, columns = (side % 2 for side in self._shape)
        pixels = _letterboxed(pixels, self._shape)
        if rows or columns:
            pixels = cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        if frame_info.is_live:
            self._start += max(frame_info.seconds - self._latest - LONGEST_GAP_SECONDS, 0)
        self._latest = frame_info.seconds
        self._writer.add(pixels, frame_info.seconds - self._start)

    def close(self, is_whole: bool = True) -> None:
        """Finish the file. Without `is_whole`, it is marked as partial."""
        if self._finish.detach():
            self._writer.close(is_whole)


class _Writer:
    """The encoder and its thread, apart from the `Recording` so that they can outlive it."""

    def __init__(self, path: Path, shape: Shape, first: FrameInfo) -> None:
        self._path = path
        with writing(path):
            path.touch()
            try:
                encoder_class = _H264 if find_spec("av") else _Mpeg4
                self._encoder = encoder_class(path, shape, first)
            except Exception:
                path.unlink(missing_ok=True)
                raise
        self._thread = ThreadPool(1, "lookonce-encoder")
        self._pending: Future[None] | None = None

    def add(self, pixels: Array, seconds: float) -> None:
        if self._pending:
            with writing(self._path):
                self._pending.result()
        self._pending = self._thread.submit(self._encoder.add, pixels, seconds)

    def close(self, is_whole: bool) -> None:
        """Finish the file. Without `is_whole` nothing is raised, since that would hide the run's own error."""
        self._thread.close()
        failure = self._pending.exception() if self._pending and self._pending.done() else None
        try:
            self._encoder.close()
        except Exception as error:
            failure = failure or error
        if failure or not is_whole:
            mark_partial(self._path)
        if failure and is_whole:
            with writing(self._path):
                raise failure

    def close_abandoned(self) -> None:
        """Finish a file that nobody closed."""
        try:
            self.close(is_whole=True)
        except LookonceError as error:  # there is no caller to catch it
            warn(f"Error: {error}")


def _letterboxed(pixels: Array, shape: Shape) -> Array:
    """Fit a frame into `shape`, between black bars."""
    if pixels.shape[:2] == shape:
        return pixels
    scale = min(shape[0] / pixels.shape[0], shape[1] / pixels.shape[1])
    height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
    top, left = (shape[0] - height) // 2, (shape[1] - width) // 2
    canvas = np.zeros((*shape, 3), np.uint8)
    canvas[top : top + height, left : left + width] = resize(pixels, (height, width))
    return canvas


def _even(shape: Shape) -> Shape:
    """Round a shape up to even sides, since colour is stored for each two by two pixels."""
    return shape[0] + shape[0] % 2, shape[1] + shape[1] % 2


class _H264:
    """PyAV's H.264 encoder. It writes fragments, so that even a killed process leaves a file that plays."""

    def __init__(self, path: Path, shape: Shape, first: FrameInfo) -> None:
        import av

        # An index of all frames is what players like best, but that of a live source would grow without end.
        layout = "empty_moov+default_base_moof+skip_trailer" if first.is_live else "hybrid_fragmented"
        options = {"movflags": f"frag_keyframe+{layout}", "flush_packets": "1"}
        self._av = av
        self._file = av.open(f"file:{path}", "w", "mp4", options=options)
        fps = Fraction(1 / first.period).limit_denominator(100_000)
        keyframes = str(max(round(_SECONDS_PER_KEYFRAME * fps), 1))
        settings = {"preset": "superfast", "tune": "zerolatency", "crf": "22", "g": keyframes}
        self._stream: Any = self._file.add_stream("libx264", fps, settings)
        codec = self._stream.codec_context
        codec.height, codec.width = shape
        codec.time_base = self._stream.time_base = Fraction(1, _TICKS)
        codec.colorspace = 6  # BT.601, which OpenCV converts to; a player would guess by the size
        self._tick = -1
        self._period = round(first.period * _TICKS)

    def add(self, pixels: Array, seconds: float) -> None:
        frame = self._av.VideoFrame.from_ndarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2YUV_I420), "yuv420p")  # type: ignore[arg-type]
        frame.pts = self._tick = max(round(seconds * _TICKS), self._tick + 1)
        frame.time_base = Fraction(1, _TICKS)
        self._write(frame)

    def _write(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._period
            self._file.mux(packet)

    def close(self) -> None:
        with self._file:
            self._write(None)


class _Mpeg4:
    """OpenCV's MPEG-4 encoder. It has a fixed frame rate, so frames are repeated or left out to keep time."""

    def __init__(self, path: Path, shape: Shape, first: FrameInfo) -> None:
        notice(f"{path.name} is MPEG-4 Part 2, which browsers do not play. lookonce's 'video' extra writes H.264.")
        self._path = path
        self._period = first.period
        self._written = 0
        self._previous: Array | None = None
        self._file = cv2.VideoWriter(
            str(path.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), 1 / first.period, shape[::-1]
        )
        if not self._file.isOpened():
            raise OSError("the disk is full, or this OpenCV cannot encode video and lookonce's 'video' extra is needed")

    def add(self, pixels: Array, seconds: float) -> None:
        due = round(seconds / self._period)
        for slot in range(self._written, due + 1):
            frame = pixels if slot == due or self._previous is None else self._previous
            if self._file.write(frame) is False:  # OpenCV 4 answers None, whatever happens
                raise OSError("a frame could not be written")
        self._written = max(self._written, due + 1)
        self._previous = pixels

    def close(self) -> None:
        self._file.release()  # this reports no error
        if not is_finished_mp4(str(self._path)):
            raise OSError("its end could not be written")
