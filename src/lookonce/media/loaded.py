"""A picture, and its place in a video."""

from collections.abc import Callable
from dataclasses import dataclass

from lookonce.geometry.types import Array, Shape

DEFAULT_FPS = 30.0  # frames a second, where a source states none


@dataclass(frozen=True, slots=True)
class FrameInfo:
    number: int  # from 1; frames that were skipped or dropped count too
    seconds: float  # from the start of a file; of a live source, the Unix time of its arrival
    period: float  # the usual seconds from one delivered frame to the next
    count: int | None = None  # the frames that a file says it has
    dropped: int | None = None  # of a live source: the frames so far that came while the caller was busy

    @property
    def is_live(self) -> bool:
        return self.dropped is not None


@dataclass(frozen=True)
class LoadedImage:
    name: str
    pixels: Array  # BGR; smaller than `shape` if training has already resized it
    shape: Shape
    again: Callable[[], Array] | None = None  # reads the pixels again, where they can be let go
    frame_info: FrameInfo | None = None
