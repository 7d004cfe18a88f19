"""The run's images at its size, kept in memory as far as they fit."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lookonce.datasets.dataset import Sample
from lookonce.errors import DataError
from lookonce.geometry.letterbox import fitted_shape, resize
from lookonce.geometry.types import Array, Shape
from lookonce.media.sources import Picture
from lookonce.options.train import TrainOptions
from lookonce.support.console import progress
from lookonce.support.threads import map_ahead

_SHARE_OF_MEMORY = 0.3


class ImageStore:
    """Kept or not, an image has the same pixels, so the machine's memory cannot change a run."""

    def __init__(self, size: int, options: TrainOptions) -> None:
        self._size = (size, size)
        self._fit = None if options.requested_precision == "fp32" else self._size
        self._kept: dict[tuple[str, bool], Array] = {}

    def pixels(self, sample: Sample) -> Array:
        kept = self._kept.get((sample.path, sample.upright))
        if kept is not None:
            return kept
        return resize(sample.read(self._fit).pixels, fitted_shape(sample.shape, self._size))

    def picture(self, sample: Sample, fit: Shape | None) -> Picture:
        return Picture(sample.path, self.pixels(sample), sample.shape)

    def fill(self, samples: Sequence[Sample], threads: int, *, sharers: int, visible: bool) -> None:
        """Decode the first images that fit in this process's share of memory. All that are broken are named at once."""
        room, chosen = _SHARE_OF_MEMORY * _memory_bytes() / sharers, []
        for sample in samples:
            height, width = fitted_shape(sample.shape, self._size)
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
