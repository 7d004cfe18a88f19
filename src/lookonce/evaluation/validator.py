"""Predicting on labelled images and comparing: the same in `val` and inside training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.evaluation.matching import THRESHOLDS, ImageMatches, pair_up
from lookonce.evaluation.metrics import METRICS, Metrics
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import round_up
from lookonce.geometry.types import Array
from lookonce.media.loaded import LoadedImage
from lookonce.options.modes import ValOptions
from lookonce.prediction.predictor import DEFAULT_MAX_OBJECTS, Prediction, Predictor, Unreadable
from lookonce.support.console import notice, progress
from lookonce.tasks.task import Measure, Task


class Validator:
    def __init__(
        self,
        task: Task,
        samples: list[Sample],
        names: Sequence[str],
        class_map: Array,
        options: ValOptions,
        read: Callable[[Sample], LoadedImage] = Sample.read,
        *,
        quiet: bool = False,
    ) -> None:
        """`class_map` holds, for each of the model's classes, the data's class or -1."""
        if all(sample.objects.is_ignored.all() for sample in samples):
            raise DataError(
                f"There is nothing to score in {samples[0].path} and the other validation images: no object, apart "
                "from crowd regions and difficult ones. Label some ordinary objects, or choose another split."
            )
        # COCO breaks ties by the images' ids.
        has_ids = all(isinstance(sample.image_id, int) for sample in samples)
        self.samples = sorted(samples, key=lambda sample: sample.image_id or 0) if has_ids else samples
        self._names, self._class_map, self._read = dict(enumerate(names)), class_map, read
        self._task, self._limits = task, [measure.limit for measure in task.measures]
        for index, measure in enumerate(task.measures):
            most = max(_scored_objects(sample.objects, measure) for sample in samples)
            if most > measure.limit:
                limit = self._limits[index] = max(round_up(2 * most, 100), DEFAULT_MAX_OBJECTS, options.max_det or 0)
                raised = "and so is max_det" if options.max_det is None else f"but max_det={options.max_det} stands"
                if not quiet and limit not in self._limits[:index]:
                    notice(f"An image has {most} objects: COCO's cap on detections is set to {limit}, {raised}.")
        if not options.tile:  # with tiles, the default is for each of them
            options = replace(options, max_det=options.max_det or max([DEFAULT_MAX_OBJECTS, *self._limits]))
        wanted = tuple(np.flatnonzero(class_map >= 0).tolist()) if (class_map < 0).any() else None
        self._options = replace(options, classes=wanted, agnostic_nms=options.agnostic_nms or options.single_cls)

    def match(self, engines: Engines, share: slice = slice(None)) -> list[ImageMatches]:
        """Predict on the images, or on a share of them."""
        samples = self.samples[share]
        with progress("Validating", len(samples), visible=self._options.verbose) as update:
            matches = []
            for image in self._judged(engines, samples):
                matches.append(image)
                update(len(matches))
        return matches

    def _judged(self, engines: Engines, samples: list[Sample]) -> Iterator[ImageMatches]:
        predictor = Predictor(engines, self._options, len(samples), multi_label=not self._options.single_cls)
        faults = []
        for outcome in predictor.run(samples, self._read):
            if isinstance(outcome, Unreadable):
                faults.append(str(outcome.error))
                continue
            yield self._compared(outcome)
        if faults:
            raise DataError("\n".join(faults))

    def _compared(self, outcome: Prediction[Sample]) -> ImageMatches:
        truth, found = outcome.item.objects, replace(outcome.objects, classes=self._class_map[outcome.objects.classes])
        overlaps = [by.overlaps(found, truth) for by in self._task.measures]
        pairs = tuple(
            pair_up(found, truth, own, limit, by.unscorable(truth) if by.unscorable else False)
            for by, own, limit in zip(self._task.measures, overlaps, self._limits, strict=True)
        )
        misshapen = _misshapen(found, truth, overlaps, pairs[1].true_ignored) if len(overlaps) > 1 else None
        rank, chance = 0, 0.0
        if found.probabilities is not None:
            order = np.argsort(-found.probabilities[0], kind="stable")
            rank = int(np.argmax(self._class_map[order] == truth.classes[0]))
            chance = float(found.probabilities[0, order[rank]])
        # Only predictions.json needs the masks again, and those of a whole split would fill the memory.
        found = replace(found, masks=found.masks if self._options.save_json else None, probabilities=None)
        return ImageMatches(truth, found, pairs, rank, outcome.speed, misshapen, chance)

    def metrics(self, matches: Sequence[ImageMatches]) -> Metrics:
        """From every image, in the order of `samples`."""
        speed = {part: float(np.mean([image.speed[part] for image in matches])) for part in matches[0].speed}
        return METRICS[self._task.metrics](self._task, matches, self._names, speed)


def _scored_objects(truth: Instances, measure: Measure) -> int:
    unscorable = measure.unscorable(truth) if measure.unscorable else False
    return int(np.count_nonzero(~(truth.is_crowd | unscorable)))


def _misshapen(
    found: Instances, truth: Instances, overlaps: list[Array], ignored: Array
) -> tuple[Instances, Instances] | None:
    boxes, shapes = ((part >= THRESHOLDS[0]) & (found.classes[:, None] == truth.classes) for part in overlaps)
    rows, labels = np.nonzero(boxes & ~ignored & ~shapes.any(axis=0) & ~shapes.any(axis=1, keepdims=True))
    return (found[rows[:1]], truth[labels[:1]]) if len(rows) else None
