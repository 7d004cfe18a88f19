"""Scoring and timing a model on the CPU, through the same path as `predict` and `val`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.engines.selection import Engines
from lookonce.evaluation.bootstrap import Resampled, draw_images
from lookonce.evaluation.validator import Validator
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.media.loaded import LoadedImage
from lookonce.optimize.agreement import CONFIDENT, VISIBLE, agreement
from lookonce.options.modes import ValOptions
from lookonce.prediction.predictor import Predictor, Unreadable
from lookonce.prediction.timing import race
from lookonce.tasks.task import Task

_MOST_IMAGES = 600
_TIMED_IMAGES = 24


def spread(samples: Sequence[Sample], count: int) -> list[Sample]:
    """Take at most `count` samples, evenly spread and in order."""
    return [samples[index] for index in np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(int)]


def counted_objects(sample: Sample) -> Array:
    """Flag the objects that a model must find: the ordinary labels, or those that the teacher was confident of."""
    objects = sample.objects
    return ~objects.is_ignored if objects.scores is None else objects.scores >= CONFIDENT


def objects_by_class(samples: Sequence[Sample], class_count: int) -> Array:
    classes = [sample.objects.classes[counted_objects(sample)] for sample in samples]
    return np.bincount(np.concatenate(classes), minlength=class_count)


class Judge:
    """Measures models on fixed images: by their labels, or by agreement where a teacher's scores came with those."""

    def __init__(self, task: Task, names: Sequence[str], samples: Sequence[Sample], options: ValOptions) -> None:
        self.task, self.names, self.samples = task, names, spread(samples, _MOST_IMAGES)
        self.has_labels = self.samples[0].objects.scores is None
        self._options = replace(options, verbose=False)

    @property
    def measure(self) -> str:
        """What its scores are called."""
        if not self.has_labels:
            return "agreement"
        return "mAP" if self.task.measures else "top-1"

    def scores(self, engines: Engines) -> dict[str, Resampled]:
        """Score a model by each of the task's measures, on all the images and on fixed halves of them."""
        if not self.has_labels:
            references = [sample.objects for sample in self.samples]
            return agreement(self.task, self.predictions(engines), references, len(self.names))
        class_map = np.arange(len(self.names))
        validator = Validator(self.task, self.samples, self.names, class_map, self._options, quiet=True)
        return validator.metrics(validator.match(engines)).resampled(draw_images(len(self.samples)))

    def predictions(self, engines: Engines) -> list[Instances]:
        """Return what `predict` shows for each image."""
        found = []
        for outcome in self._predictor(engines).run(self.samples, Sample.read):
            if isinstance(outcome, Unreadable):
                raise outcome.error
            found.append(outcome.objects)
        return found

    def milliseconds(self, *models: Engines, rounds: int = 3, conf: float = VISIBLE) -> list[float]:
        """Time models side by side, for each image from its decoded pixels to its objects."""
        return race([self._predictor(engines, conf) for engines in models], self._timed_images, rounds)

    def _predictor(self, engines: Engines, conf: float = VISIBLE) -> Predictor:
        return Predictor(engines, replace(self._options, conf=conf), len(self.samples))

    @cached_property
    def _timed_images(self) -> list[LoadedImage]:
        images = [sample.read() for sample in spread(self.samples, _TIMED_IMAGES)]
        return list(islice(cycle(images), _TIMED_IMAGES))
