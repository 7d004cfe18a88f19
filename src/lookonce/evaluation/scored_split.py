"""A model's results on a split, with their confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.evaluation.bootstrap import Interval, Resampled, draw_images, interval
from lookonce.evaluation.matching import ImageMatches
from lookonce.evaluation.metrics import Metrics


@dataclass(frozen=True)
class ScoredSplit:
    """A split's images, each one's matches in the same order, and the metrics of them all."""

    samples: Sequence[Sample]
    matches: Sequence[ImageMatches]
    metrics: Metrics

    @cached_property
    def resampled(self) -> dict[str, Resampled]:
        """Each headline score on the bootstrap's draws. Splits with as many images get the same draws."""
        return self.metrics.resampled(draw_images(len(self.samples)))

    @property
    def labelled_images(self) -> int:
        """How many images have objects that every measure can score."""
        return min(score.images for score in self.resampled.values())

    @property
    def intervals(self) -> dict[str, Interval]:
        return {name: interval(score.scores, score.images, score.examples) for name, score in self.resampled.items()}

    @property
    def used_nms(self) -> bool:
        return self.matches[0].used_nms

    def class_counts(self, number: int) -> tuple[int, int]:
        """Count the images that have this class, and its objects."""
        matching = self.metrics.matching
        images = matching.label_images[matching.label_counted & (matching.label_classes == number)]
        return len(np.unique(images)), len(images)
