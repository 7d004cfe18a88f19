"""Reading live sources. Each has its own thread, so that none waits for the caller or for another."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from lookonce.addresses import without_secrets
from lookonce.errors import DataError
from lookonce.geometry.types import Array
from lookonce.media.cameras import connect, prepare
from lookonce.media.loaded import DEFAULT_FPS, FrameInfo, LoadedImage
from lookonce.support.console import warn

BUFFERED_FRAMES = 120  # of each source, with stream_buffer=True
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0  # seconds between attempts to connect
_FRESH_SECONDS = 0.25  # the longest that a frame should wait for the caller to finish with those taken before it


class LiveSources:
    """Several webcams or network streams, read at the same time."""

    def __init__(self, addresses: Sequence[str], stride: int, buffered: bool) -> None:
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._readers: deque[_Reader] = deque()
        names: list[str] = []
        for address in addresses:
            prepare(address)
            names.append(without_secrets(address))
            repeat = names.count(names[-1])
            name = f"{names[-1]} ({repeat})" if repeat > 1 else names[-1]
            self._readers.append(_Reader(address, name, stride, buffered, self._changed, self._closed))

    def __len__(self) -> int:
        return len(self._readers)

    def rounds(self, most: int) -> Generator[list[LoadedImage]]:
        """Yield the waiting frames of up to `most` sources at a time, taking the sources in turn.

        A slow caller gets fewer at a time, so that no frame grows stale while it handles the others.
        """
        for reader in self._readers:
            threading.Thread(target=reader.run, name="lookonce-stream", daemon=True).start()
        try:
            seconds_per_frame = _FRESH_SECONDS / most
            while True:
                taken = self._take(min(max(int(_FRESH_SECONDS / seconds_per_frame), 1), most))
                started = time.monotonic()
                images = []
                for name, convert, frame_info in taken:
                    pixels = convert()
                    images.append(LoadedImage(name, pixels, pixels.shape[:2], frame_info=frame_info))
                yield images
                seconds_per_frame = max(time.monotonic() - started, 1e-6) / len(taken)
        finally:
            self._closed.set()

    def _take(self, most: int) -> list[tuple[str, Callable[[], Array], FrameInfo]]:
        """Wait for frames, and take one from each of up to `most` sources. Raise if none ever connected."""
        with self._changed:
            while not (ready := [reader for reader in self._readers if reader.waiting][:most]):
                if all(reader.failure and not reader.arrived for reader in self._readers):
                    causes = "\n".join(f"Cannot open {reader.name}: {reader.failure}." for reader in self._readers)
                    raise DataError(f"{causes} Check the address, and that the camera is on.")
                self._changed.wait(0.5)  # without a limit, Windows would not let Ctrl-C through
            for reader in ready:
                self._readers.remove(reader)
                self._readers.append(reader)
            return [(reader.name, *reader.take()) for reader in ready]


class _Reader:
    """The thread of one source, and the queue of its frames."""

    def __init__(
        self,
        address: str,
        name: str,
        stride: int,
        buffered: bool,
        changed: threading.Condition,
        closed: threading.Event,
    ) -> None:
        self._address = address
        self.name = name
        self._stride = stride
        self._changed = changed
        self._closed = closed
        self.waiting: deque[tuple[Callable[[], Array], int, float, float]] = deque(
            maxlen=BUFFERED_FRAMES if buffered else 1
        )
        self.arrived = self._dropped = 0
        self.failure: str | None = None  # why there is no connection now
        self._clock_offset = time.time() - time.monotonic()  # so that setting the clock cannot turn time back

    def take(self) -> tuple[Callable[[], Array], FrameInfo]:
        """Remove the oldest waiting frame. The caller holds the lock."""
        convert, number, seconds, fps = self.waiting.popleft()
        return convert, FrameInfo(number, seconds, self._stride / fps, dropped=self._dropped)

    def run(self) -> None:
        """Read until the sources are closed, and reconnect after growing pauses whenever the connection ends."""
        pause = FIRST_PAUSE
        while not self._closed.is_set():
            started = time.monotonic()
            failure = "it has ended"
            try:
                self._read_connection()
            except Exception as error:  # whatever it is, a thread that died of it would leave the caller waiting
                failure = str(error)
            if self._closed.is_set():
                return
            if self.failure is None:
                warn(f"No frames from {self.name}: {failure}. Trying again until there are.")
                if time.monotonic() - started > 1:
                    pause = FIRST_PAUSE
            with self._changed:
                self.failure = failure
                self._changed.notify()
            self._closed.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _read_connection(self) -> None:
        with closing(connect(self._address)) as frames:
            for convert, fps in frames:
                if self._closed.is_set():
                    return
                if self.failure is not None:
                    warn(f"{self.name} is back.")
                with self._changed:
                    self.failure = None
                    self.arrived += 1
                    if (self.arrived - 1) % self._stride == 0:
                        self._count_if_full()
                        seconds = time.monotonic() + self._clock_offset
                        self.waiting.append((convert, self.arrived, seconds, fps if 0 < fps <= 240 else DEFAULT_FPS))
                        self._changed.notify()

    def _count_if_full(self) -> None:
        """Count the frame that the next one will push out of a full queue."""
        if len(self.waiting) == self.waiting.maxlen:
            self._dropped += 1
            if self._dropped == 1 and len(self.waiting) > 1:
                warn(
                    f"{BUFFERED_FRAMES} frames of {self.name} are waiting, which is the limit. The oldest are dropped."
                )
