"""The run's images at its size, or under `tile=` at their own, kept in memory as far as they fit."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import Sample
from lookonce.errors import DataError
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array
from lookonce.media.loaded import LoadedImage
from lookonce.support.console import progress
from lookonce.support.threads import map_ahead
from lookonce.tasks import task_named

_SHARE_OF_MEMORY = 0.3


class ImageStore:
    """Kept or not, an image has the same pixels, so the machine's memory cannot change a run."""

    def __init__(self, weights: Weights, detail: float = 1.0) -> None:
        self._size, self._framing = (round(weights.image_size * detail),) * 2, task_named(weights.task).framing
        self._is_tiled = bool(weights.tile)
        self._kept: dict[tuple[str, bool], Array] = {}

    def pixels(self, sample: Sample) -> Array:
        kept = self._kept.get((sample.path, sample.upright))
        if kept is not None:
            return kept
        return self._frame(sample).resize(sample.read().pixels)

    def _frame(self, sample: Sample) -> Letterbox:
        return self._framing.fit(sample.shape, sample.shape if self._is_tiled else self._size, 1)

    def picture(self, sample: Sample) -> LoadedImage:
        return LoadedImage(sample.path, self.pixels(sample), sample.shape)

    def fill(self, samples: Sequence[Sample], threads: int, *, share: float, visible: bool) -> None:
        """Decode the first images that fit in this share of the room. All that are broken are named at once."""
        room, chosen = _SHARE_OF_MEMORY * _memory_bytes() * share, []
        for sample in {id(sample): sample for sample in samples}.values():
            height, width = self._frame(sample).resized
            if (room := room - 3 * height * width) < 0:
                break
            chosen.append(sample)

        def keep(sample: Sample) -> str | None:
            try:
                self._kept[sample.path, sample.upright] = self.pixels(sample)
            except DataError as error:
                return str(error)
            return None

        faults = []
        with progress("Loading images", len(chosen), visible=visible) as update:
            for done, fault in enumerate(map_ahead(keep, chosen, threads if threads > 1 else 0)):
                faults += [fault] if fault else []
                update(done)
        if faults:
            raise DataError("\n".join(faults))


def _memory_bytes() -> float:
    """Of the machine, or of this process's container. Where the system does not tell, a small laptop's."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30
    with suppress(OSError, ValueError):  # no such file, or "max" for no limit
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
