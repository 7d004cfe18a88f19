"""Scores under the names that YOLOv8 scripts read."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookonce.evaluation.bootstrap import Interval, Resampled, average_precisions
from lookonce.evaluation.matching import ImageMatches
from lookonce.evaluation.scorer import Scores, score
from lookonce.geometry.types import Array
from lookonce.support.console import format_table
from lookonce.tasks.task import Measure, Task

_FIGURES = ("precision", "recall", "mAP50", "mAP50-95")


class MeasureMetrics:
    """`p`, `r`, `f1`, `ap50` and `ap` have a value for each class in `ap_class_index`: those with objects."""

    def __init__(self, scores: Scores, measure: Measure) -> None:
        self.scores, self.name, self.letter = scores, measure.name, measure.letter
        self.ap_class_index = np.flatnonzero(scores.objects)
        self.all_ap = scores.average_precision[self.ap_class_index, 0]
        self.ap, self.ap50 = self.all_ap.mean(axis=1), self.all_ap[:, 0]
        self.p = scores.precision_at_confidence[self.ap_class_index]
        self.r = scores.recall_at_confidence[self.ap_class_index]
        self.f1 = 2 * self.p * self.r / np.maximum(self.p + self.r, 1e-12)
        self.map, self.map50, self.map75 = _mean(self.ap), _mean(self.ap50), _mean(self.all_ap[:, 5])
        self.mp, self.mr = _mean(self.p), _mean(self.r)
        # The threshold of `p` and `r`. Where F1 is best with every prediction, it lies just under the weakest of them.
        weakest = scores.matching.scores.min() if len(scores.matching.scores) else 0.0
        self.confidence = max(round(scores.confidence, 3), math.ceil(1000 * weakest - 1) / 1000)
        # By class number. A class without objects gets the mean, so that the array's mean is `map`.
        self.maps = np.full(len(scores.objects), self.map)
        self.maps[self.ap_class_index] = self.ap

    def mean_results(self) -> list[float]:
        return [self.mp, self.mr, self.map50, self.map]

    def class_result(self, index: int) -> tuple[float, ...]:
        return tuple(float(values[index]) for values in (self.p, self.r, self.ap50, self.ap))

    def of_class(self, number: int) -> tuple[float, ...]:
        """NaN for a class without objects that this measure can score."""
        return next(
            map(self.class_result, np.flatnonzero(self.ap_class_index == number).tolist()), (np.nan,) * len(_FIGURES)
        )


class ObjectMetrics:
    """`box`, and `seg` or `pose` where the task has them. `fitness` is the mean of their mAP50-95."""

    box: MeasureMetrics
    seg: MeasureMetrics
    pose: MeasureMetrics

    def __init__(
        self, task: Task, matches: Sequence[ImageMatches], names: dict[int, str], speed: dict[str, float]
    ) -> None:
        self.names, self.images, self.speed = names, len(matches), speed  # milliseconds per image
        self.save_dir: Path | None = None
        self.gain: dict[str, Interval] = {}  # after a comparison: this model's scores less the other's
        self.measures = [
            MeasureMetrics(score([image.pairs[index] for image in matches], len(names)), measure)
            for index, measure in enumerate(task.measures)
        ]
        for part in self.measures:
            setattr(self, part.name, part)
        self.scores, self.ap_class_index = self.box.scores, self.box.ap_class_index
        self.matching = self.scores.matching
        self.maps = np.mean([part.maps for part in self.measures], axis=0)
        self.fitness, self.weakest = (float(of([part.map for part in self.measures])) for of in (np.mean, np.min))

    def mean_results(self) -> list[float]:
        return [value for part in self.measures for value in part.mean_results()]

    def class_result(self, index: int) -> tuple[float, ...]:
        """Of the class at this place in `ap_class_index`."""
        return tuple(value for part in self.measures for value in part.of_class(self.ap_class_index[index]))

    def resampled(self, draws: Array) -> dict[str, Resampled]:
        """`draws` is as `bootstrap.draw_images` gives it."""
        return {
            f"{part.name} mAP": average_precisions(part.scores.matching, len(self.names), draws)
            for part in self.measures
        }

    @property
    def results_dict(self) -> dict[str, float]:
        keys = (f"metrics/{name}({part.letter})" for part in self.measures for name in _FIGURES)
        return dict(zip(keys, self.mean_results(), strict=True)) | {"fitness": self.fitness}

    def table(self) -> str:
        scores = self.scores
        rows = [("all", self.images, scores.objects.sum(), *self.mean_results())]
        for index, number in enumerate(self.ap_class_index.tolist()):
            rows.append((self.names[number], scores.images[number], scores.objects[number], *self.class_result(index)))
        cells = [(*row[:3], *(f"{value:.3f}" for value in row[3:])) for row in rows]
        titles = [
            f"{part.name} {name}" if part is not self.box else name for part in self.measures for name in _FIGURES
        ]
        confidences = " and ".join(f"{part.confidence:.3f}" for part in self.measures)
        table = format_table(("class", "images", "objects", *titles), cells)
        if not self.box.f1.any():
            return f"{table}\n" + (
                "No labelled object was found." if scores.objects.any() else "No object is labelled."
            )
        return f"{table}\nPrecision and recall are at conf={confidences}, where F1 is best on these images."

    def __repr__(self) -> str:
        return self.table()


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else 0.0
