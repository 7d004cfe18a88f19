"""Live sources. Each has a thread that always reads, and reconnects, so that none waits for the caller or another."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

from lookonce.addresses import without_secrets
from lookonce.errors import DataError
from lookonce.geometry.types import Array
from lookonce.media.cameras import check_can_open, connect
from lookonce.media.loaded import DEFAULT_FPS, FrameInfo, LoadedImage
from lookonce.support.console import notice

BUFFERED_FRAMES = 120  # of each source, with stream_buffer=True
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0  # seconds between attempts to connect
_FRESH_SECONDS = 0.25  # the longest that a frame should wait for the caller to finish with those taken before it


class LiveSources:
    def __init__(self, addresses: Sequence[str], stride: int, buffered: bool) -> None:
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._readers: deque[_Reader] = deque()
        names: list[str] = []
        for address in addresses:
            check_can_open(address)
            names.append(without_secrets(address))
            name = names[-1] + (f" ({repeat})" if (repeat := names.count(names[-1])) > 1 else "")
            self._readers.append(_Reader(address, name, stride, buffered, self._changed, self._closed))

    def __len__(self) -> int:
        return len(self._readers)

    def rounds(self, most: int) -> Generator[list[LoadedImage]]:
        """Frames of up to `most` sources at a time, taken in turn, and only when asked for. A slow caller gets one."""
        for reader in self._readers:
            threading.Thread(target=reader.run, name="lookonce-stream", daemon=True).start()
        try:
            each = 0.0
            while True:
                taken = self._take(most if each * most < _FRESH_SECONDS else 1)
                started = time.monotonic()
                pictures = [(name, convert(), frame_info) for name, convert, frame_info in taken]
                yield [
                    LoadedImage(name, pixels, pixels.shape[:2], frame_info=frame_info)
                    for name, pixels, frame_info in pictures
                ]
                each = (time.monotonic() - started) / len(taken)
        finally:
            self._closed.set()

    def _take(self, most: int) -> list[tuple[str, Callable[[], Array], FrameInfo]]:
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
    def __init__(
        self,
        address: str,
        name: str,
        stride: int,
        buffered: bool,
        changed: threading.Condition,
        closed: threading.Event,
    ) -> None:
        self._address, self.name, self._stride, self._changed, self._closed = address, name, stride, changed, closed
        self.waiting: deque[tuple[Callable[[], Array], int, float, float]] = deque(
            maxlen=BUFFERED_FRAMES if buffered else 1
        )
        self.arrived = self._dropped = 0
        self.failure: str | None = None  # why there is no connection now
        self._clock_offset = time.time() - time.monotonic()  # so that setting the clock cannot turn time back

    def take(self) -> tuple[Callable[[], Array], FrameInfo]:
        convert, number, seconds, rate = self.waiting.popleft()
        return convert, FrameInfo(number, seconds, self._stride / rate, dropped=self._dropped)

    def run(self) -> None:
        pause = FIRST_PAUSE
        while not self._closed.is_set():
            started, failure = time.monotonic(), "it has ended"
            try:
                self._read_connection()
            except Exception as error:  # whatever it is, a thread that died of it would leave the caller waiting
                failure = str(error)
            if self._closed.is_set():
                return
            if self.failure is None:
                notice(f"No frames from {self.name}: {failure}. Trying again until there are.")
                pause = FIRST_PAUSE if time.monotonic() - started > 1 else pause
            with self._changed:
                self.failure = failure
                self._changed.notify()
            self._closed.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _read_connection(self) -> None:
        with closing(connect(self._address)) as arrivals:
            for convert, rate in arrivals:
                if self._closed.is_set():
                    return
                if self.failure is not None:
                    notice(f"{self.name} is back.")
                with self._changed:
                    self.failure, self.arrived = None, self.arrived + 1
                    if (self.arrived - 1) % self._stride == 0:
                        self._count_if_full()
                        seconds = time.monotonic() + self._clock_offset
                        self.waiting.append((convert, self.arrived, seconds, rate if 0 < rate <= 240 else DEFAULT_FPS))
                        self._changed.notify()

    def _count_if_full(self) -> None:
        if len(self.waiting) == self.waiting.maxlen:
            self._dropped += 1
            if self._dropped == 1 and len(self.waiting) > 1:
                notice(
                    f"{BUFFERED_FRAMES} frames of {self.name} are waiting, which is the limit. The oldest are dropped."
                )
