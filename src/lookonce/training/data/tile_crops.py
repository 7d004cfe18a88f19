"""One training sample under `tile=`: a random view of a large image, at about its own resolution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lookonce.datasets.dataset import Sample
from lookonce.geometry.boxes import to_centre_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import GREY
from lookonce.geometry.masks import Window
from lookonce.geometry.matrices import move_boxes, shift, stretch
from lookonce.geometry.types import Array
from lookonce.geometry.warping import move_objects, paint
from lookonce.training.data.augmentation import Augmenter

_AT_AN_OBJECT = 0.5  # the share of views; on sparse images, chance alone would show little but background


def once_for_each_tile(samples: Sequence[Sample], tile: int) -> list[Sample]:
    """Repeat each sample once for each tile that it covers, so that an epoch sees about all the pixels."""
    counts = (math.prod(max(side / tile, 1) for side in sample.shape) for sample in samples)
    return [sample for sample, count in zip(samples, counts, strict=True) for _ in range(round(count))]


@dataclass(frozen=True)
class TileAugmenter(Augmenter):
    zoom: float = 1.0  # the input's side over the tile's

    def _scene(self, index: int, random: Generator, mixing: bool) -> tuple[Array, Instances]:
        """Warp a random view of one image onto the canvas. Only the part that is seen is resampled."""
        sample = self.samples[index]
        height, width = self.canvas
        objects = sample.objects.for_training(self.columns)
        size = np.array(sample.shape[::-1])
        reach = np.minimum(np.array([width, height]) / self.zoom, size) / 2  # from the view's centre to its edges
        centre = random.uniform(0, size)
        if len(objects) and random.random() < _AT_AN_OBJECT:
            centre = to_centre_size(objects.boxes)[random.integers(len(objects)), :2] + random.uniform(-reach, reach)
        matrix = self._view(random) @ stretch(self.zoom, self.zoom) @ shift(*-centre.clip(reach, size - reach))
        seen = move_boxes(np.array([[0, 0, width, height]]), np.linalg.inv(matrix))[0] + (-2, -2, 2, 2)
        window = Window.around(seen, sample.shape)
        canvas = np.full((height, width, 3), GREY[0], np.uint8)
        paint(canvas, self.pixels_of(sample)[window.within()], matrix @ shift(*window[:2]))
        return canvas, self._mirrored(move_objects(objects, matrix, self.canvas), matrix)
