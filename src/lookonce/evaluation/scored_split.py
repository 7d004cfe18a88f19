"""A model's results on a split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.evaluation.bootstrap import Interval, Resampled, draw_images, interval
from lookonce.evaluation.matching import ImageMatches
from lookonce.evaluation.metrics import Metrics
from lookonce.geometry.types import Array


@dataclass(frozen=True)
class ScoredSplit:
    """A model's results on a split, in the order of `samples`."""

    samples: Sequence[Sample]
    matches: Sequence[ImageMatches]
    metrics: Metrics

    @cached_property
    def resampled(self) -> dict[str, Resampled]:
        return self.metrics.resampled(draw_images(len(self.samples)))

    @property
    def labelled_images(self) -> int:
        return min(part.images for part in self.resampled.values())

    @property
    def intervals(self) -> dict[str, Interval]:
        return {name: interval(part.scores, part.images, part.examples) for name, part in self.resampled.items()}

    def examples_of(self, number: int) -> tuple[int, Array]:
        """How many images have a class, and an array of one value: how many objects it has."""
        matching = self.metrics.matching
        places = matching.true_images[matching.counted & (matching.true_classes == number)]
        return len(np.unique(places)), np.array([len(places)])
