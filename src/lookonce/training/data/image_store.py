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
    """Reads and resizes images, and caches some. A cached image has the same pixels, so memory cannot change a run."""

    def __init__(self, weights: Weights, detail: float = 1.0) -> None:
        side = round(weights.image_size * detail)
        self._size = (side, side)
        self._framing = task_named(weights.task).framing
        self._is_tiled = bool(weights.tile)
        self._cache: dict[tuple[str, bool], Array] = {}

    def pixels(self, sample: Sample) -> Array:
        """Return the image as height × width × 3 BGR bytes, resized and not padded."""
        cached = self._cache.get((sample.path, sample.upright))
        if cached is not None:
            return cached
        return self._frame(sample).resize(sample.read().pixels)

    def _frame(self, sample: Sample) -> Letterbox:
        return self._framing.fit(sample.shape, sample.shape if self._is_tiled else self._size, 1)

    def loaded_image(self, sample: Sample) -> LoadedImage:
        return LoadedImage(sample.path, self.pixels(sample), sample.shape)

    def fill(self, samples: Sequence[Sample], threads: int, *, share: float, visible: bool) -> None:
        """Cache the first images that fit in this share of the cache's memory. One error names all broken ones."""
        room = _SHARE_OF_MEMORY * _memory_bytes() * share
        chosen = []
        for sample in {id(sample): sample for sample in samples}.values():
            height, width = self._frame(sample).resized
            room -= 3 * height * width
            if room < 0:
                break
            chosen.append(sample)

        def load(sample: Sample) -> str | None:
            try:
                self._cache[sample.path, sample.upright] = self.pixels(sample)
            except DataError as error:
                return str(error)
            return None

        errors = []
        with progress("Loading images", len(chosen), visible=visible) as update:
            for done, error in enumerate(map_ahead(load, chosen, threads if threads > 1 else 0)):
                if error:
                    errors.append(error)
                update(done)
        if errors:
            raise DataError("\n".join(errors))


def _memory_bytes() -> float:
    """Return the memory of the machine, or of this process's container. If the system does not tell, assume 8 GiB."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30
    with suppress(OSError, ValueError):  # no such file, or "max" for no limit
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total
