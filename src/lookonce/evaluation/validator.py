"""Predicting on labelled images and comparing: the same in `val` and inside training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.evaluation.metrics import Metrics
from lookonce.evaluation.scorer import COCO_LIMIT, Comparison, compare, score
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import round_up
from lookonce.geometry.types import Array, Shape
from lookonce.media.sources import Picture
from lookonce.options.modes import ValOptions
from lookonce.prediction.predictor import DEFAULT_MAX_OBJECTS, Predictor, Unreadable
from lookonce.support.console import notice, progress


@dataclass(frozen=True)
class Judged:
    found: Instances  # with the data's class numbers
    comparison: Comparison
    speed: dict[str, float]


class Validator:
    def __init__(
        self,
        samples: list[Sample],
        names: Sequence[str],
        class_map: Array,
        options: ValOptions,
        read: Callable[[Sample, Shape | None], Picture] = Sample.read,
        *,
        quiet: bool = False,
    ) -> None:
        """`class_map` holds, for each of the model's classes, the data's class or -1."""
        # COCO breaks ties by the images' ids.
        has_ids = all(isinstance(sample.image_id, int) for sample in samples)
        self.samples = sorted(samples, key=lambda sample: sample.image_id or 0) if has_ids else samples
        self._names, self._class_map, self._read = dict(enumerate(names)), class_map, read
        self._limit = COCO_LIMIT
        if (most := max(len(sample.objects) for sample in samples)) > COCO_LIMIT:
            self._limit = max(round_up(2 * most, 100), DEFAULT_MAX_OBJECTS, options.max_det or 0)
            raised = "and so is max_det" if options.max_det is None else f"but max_det={options.max_det} stands"
            if not quiet:
                notice(f"An image has {most} objects: COCO's cap on detections is set to {self._limit}, {raised}.")
            options = replace(options, max_det=options.max_det or self._limit)
        wanted = tuple(np.flatnonzero(class_map >= 0).tolist()) if (class_map < 0).any() else None
        self._options = replace(options, classes=wanted, agnostic_nms=options.agnostic_nms or options.single_cls)

    def judge(self, engines: Engines, share: slice = slice(None)) -> list[Judged]:
        """Predict on the images, or on a share of them."""
        samples = self.samples[share]
        with progress("Validating", len(samples), visible=self._options.verbose) as update:
            judged = []
            for image in self._judged(engines, samples):
                judged.append(image)
                update(len(judged))
        return judged

    def _judged(self, engines: Engines, samples: list[Sample]) -> Iterator[Judged]:
        predictor = Predictor(engines, self._options, len(samples), every_class=not self._options.single_cls)
        faults = []
        for outcome in predictor.run(samples, self._read):
            if isinstance(outcome, Unreadable):
                faults.append(str(outcome.error))
                continue
            found = replace(outcome.objects, classes=self._class_map[outcome.objects.classes])
            truth = outcome.item.objects
            yield Judged(
                found, compare(found, truth, predictor.task.overlaps(found, truth), self._limit), outcome.speed
            )
        if faults:
            raise DataError("\n".join(faults))

    def metrics(self, judged: Sequence[Judged]) -> Metrics:
        """From every image, in the order of `samples`."""
        speed = {part: float(np.mean([image.speed[part] for image in judged])) for part in judged[0].speed}
        return Metrics(score([image.comparison for image in judged], len(self._names)), self._names, len(judged), speed)
