"""Writing an MP4 in which each frame stands at its own time."""

import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2

from lookonce.errors import LookonceError
from lookonce.geometry.letterbox import resize
from lookonce.geometry.types import Array, Shape
from lookonce.media.pictures import Moment
from lookonce.support.console import notice
from lookonce.support.files import writing

LONGEST_GAP_SECONDS = 60  # of a live source that was away; an MP4 cannot hold a frame for hours
_TICKS = 90_000  # in a second
_SECONDS_PER_KEYFRAME = 2


class Recording:
    """Encodes in a thread of its own. If nobody closes it, the file is finished when the object or the program ends."""

    def __init__(self, path: Path, shape: Shape, first: Moment) -> None:
        self._path, self._shape = path, shape
        self._start = self._latest = first.seconds
        with writing(path):
            path.touch()
            self._encoder = (_H264 if find_spec("av") else _Mpeg4)(path, _even(shape), first)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="lookonce-encoder")
        self._pending: Future[None] | None = None
        self._finish = weakref.finalize(self, _finish, self._thread, self._encoder)

    def add(self, pixels: Array, moment: Moment) -> None:
        """The pixels must not change afterwards."""
        self._wait()
        rows, columns = (side % 2 for side in self._shape)
        pixels = resize(pixels, self._shape)  # a camera may come back at another size
        if rows or columns:
            pixels = cv2.copyMakeBorder(pixels, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
        if moment.is_live:
            self._start += max(moment.seconds - self._latest - LONGEST_GAP_SECONDS, 0)
        self._latest = moment.seconds
        self._pending = self._thread.submit(self._encoder.add, pixels, moment.seconds - self._start)

    def close(self) -> None:
        try:
            self._wait()
        finally:
            with writing(self._path):
                self._finish()

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        with writing(self._path):
            if pending:
                pending.result()


def _even(shape: Shape) -> Shape:
    """Colour is stored for each two by two pixels."""
    return shape[0] + shape[0] % 2, shape[1] + shape[1] % 2


def _finish(thread: ThreadPoolExecutor, encoder: "_H264 | _Mpeg4") -> None:
    with suppress(RuntimeError):  # the collector may call this in that very thread
        thread.shutdown()
    encoder.close()


class _H264:
    """In fragments, so that even a killed process leaves a file that plays."""

    def __init__(self, path: Path, shape: Shape, first: Moment) -> None:
        import av

        # An index of all frames is what players like best, but that of a live source would grow without end.
        layout = "empty_moov+default_base_moof+skip_trailer" if first.is_live else "hybrid_fragmented"
        options = {"movflags": f"frag_keyframe+{layout}", "flush_packets": "1"}
        self._av, self._file = av, av.open(f"file:{path}", "w", "mp4", options=options)
        rate = Fraction(1 / first.period).limit_denominator(100_000)
        keyframes = str(max(round(_SECONDS_PER_KEYFRAME * rate), 1))
        settings = {"preset": "superfast", "tune": "zerolatency", "crf": "22", "g": keyframes}
        self._stream: Any = self._file.add_stream("libx264", rate, settings)
        self._stream.height, self._stream.width = shape
        self._stream.codec_context.time_base = self._stream.time_base = Fraction(1, _TICKS)
        self._stream.codec_context.colorspace = 6  # BT.601, which OpenCV converts to; a player would guess by the size
        self._tick, self._period = -1, round(first.period * _TICKS)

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
    """OpenCV writes at a fixed rate, so frames are repeated or left out to keep time."""

    def __init__(self, path: Path, shape: Shape, first: Moment) -> None:
        notice(f"{path.name} is MPEG-4 Part 2, which browsers do not play. lookonce's 'video' extra writes H.264.")
        self._period, self._written = first.period, 0
        self._previous: Array | None = None
        self._file = cv2.VideoWriter(
            str(path.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), 1 / first.period, shape[::-1]
        )
        if not self._file.isOpened():
            raise LookonceError(f"Cannot write {path}: OpenCV cannot encode it. Install lookonce's 'video' extra.")

    def add(self, pixels: Array, seconds: float) -> None:
        due = round(seconds / self._period)
        for slot in range(self._written, due + 1):
            self._file.write(pixels if slot == due or self._previous is None else self._previous)
        self._written, self._previous = max(self._written, due + 1), pixels

    def close(self) -> None:
        self._file.release()
