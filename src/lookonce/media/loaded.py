"""An image in memory, and where in a video it comes from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from lookonce.geometry.types import Array, Shape

DEFAULT_FPS = 30.0  # frames a second, where a source states none


@dataclass(frozen=True, slots=True)
class FrameInfo:
    """The number and the time of a frame in a video file or a live source."""

    number: int  # from 1; frames that were skipped or dropped count too
    seconds: float  # from the start of a file; of a live source, the Unix time of its arrival
    period: float  # the usual seconds from one delivered frame to the next
    count: int | None = None  # the frames that a file says it has
    dropped: int | None = None  # of a live source: the frames so far that came while the caller was busy

    @property
    def is_live(self) -> bool:
        return self.dropped is not None

    @property
    def begins_a_file(self) -> bool:
        return self.number == 1 and not self.is_live


@dataclass(frozen=True)
class LoadedImage:
    """Decoded pixels, with the name and the upright height and width of their original."""

    name: str
    pixels: Array  # BGR; smaller than `shape` if training has already resized it
    shape: Shape
    reload: Callable[[], Array] | None = None  # reads the pixels again, so that a result need not keep them
    frame_info: FrameInfo | None = None

    def edited(self, edit: Callable[[Array], Array]) -> "LoadedImage":
        """Return the image as `edit` makes it, which is also applied whenever the pixels are read again."""
        return replace(self, pixels=edit(self.pixels), reload=self.reload and partial(_reloaded, self.reload, edit))


def _reloaded(reload: Callable[[], Array], edit: Callable[[Array], Array]) -> Array:
    return edit(reload())
