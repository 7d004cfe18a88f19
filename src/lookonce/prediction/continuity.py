"""What lasts from one frame of a stream to the next. Each video and live source is a stream, and so are all stills."""

from collections.abc import Callable
from typing import Generic, TypeVar

from lookonce.media.loaded import DEFAULT_FPS, LoadedImage

State = TypeVar("State")


class Clock:
    """The number and the time of a stream's latest frame. Still images count as frames 1/30 s apart."""

    def __init__(self) -> None:
        self.frame, self.seconds = 0, -1 / DEFAULT_FPS

    def advance(self, image: LoadedImage) -> float:
        """Move on to this frame, and return its time."""
        if image.frame_info:
            self.frame, self.seconds = image.frame_info.number, image.frame_info.seconds
        else:
            self.frame, self.seconds = self.frame + 1, self.seconds + 1 / DEFAULT_FPS
        return self.seconds


class PerStream(Generic[State]):
    """Keeps a state for each stream. Files come one after the other, so only the latest one's is kept."""

    def __init__(self, make: Callable[[], State]) -> None:
        self._make = make
        self.states: dict[tuple[str, str], State] = {}

    def of(self, image: LoadedImage) -> State:
        """Return the state of the stream that this is the next frame of."""
        info = image.frame_info
        key = ("stills", "") if info is None else ("live", image.name) if info.is_live else ("file", "")
        if key not in self.states or (info and info.begins_a_file):
            self.states[key] = self._make()
        return self.states[key]
