"""Scores under the names that YOLOv8 scripts read."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lookonce.evaluation.scorer import Scores
from lookonce.geometry.types import Array
from lookonce.support.console import format_table


class BoxMetrics:
    """`p`, `r`, `f1`, `ap50` and `ap` have a value for each class in `ap_class_index`: those with objects."""

    def __init__(self, scores: Scores) -> None:
        self.ap_class_index = np.flatnonzero(scores.objects)
        self.all_ap = scores.average_precision[self.ap_class_index, 0]
        self.ap, self.ap50 = self.all_ap.mean(axis=1), self.all_ap[:, 0]
        self.p = scores.precision_at_confidence[self.ap_class_index]
        self.r = scores.recall_at_confidence[self.ap_class_index]
        self.f1 = 2 * self.p * self.r / np.maximum(self.p + self.r, 1e-12)
        self.map, self.map50, self.map75 = _mean(self.ap), _mean(self.ap50), _mean(self.all_ap[:, 5])
        self.mp, self.mr = _mean(self.p), _mean(self.r)
        # By class number. A class without objects gets the mean, so that the array's mean is `map`.
        self.maps = np.full(len(scores.objects), self.map)
        self.maps[self.ap_class_index] = self.ap

    def mean_results(self) -> list[float]:
        return [self.mp, self.mr, self.map50, self.map]

    def class_result(self, index: int) -> tuple[float, ...]:
        return tuple(float(values[index]) for values in (self.p, self.r, self.ap50, self.ap))


@dataclass(repr=False)
class Metrics:
    scores: Scores
    names: dict[int, str]
    images: int
    speed: dict[str, float] = field(default_factory=dict)  # milliseconds per image
    save_dir: Path | None = None

    def __post_init__(self) -> None:
        self.box = BoxMetrics(self.scores)
        self.maps, self.ap_class_index, self.fitness = self.box.maps, self.box.ap_class_index, self.box.map
        self.mean_results, self.class_result = self.box.mean_results, self.box.class_result

    @property
    def results_dict(self) -> dict[str, float]:
        keys = (f"metrics/{name}(B)" for name in ("precision", "recall", "mAP50", "mAP50-95"))
        return dict(zip(keys, self.mean_results(), strict=True)) | {"fitness": self.fitness}

    def table(self) -> str:
        scores = self.scores
        rows = [("all", self.images, scores.objects.sum(), *self.mean_results())]
        for index, number in enumerate(self.ap_class_index.tolist()):
            rows.append((self.names[number], scores.images[number], scores.objects[number], *self.class_result(index)))
        cells = [(*row[:3], *(f"{value:.3f}" for value in row[3:])) for row in rows]
        table = format_table(("class", "images", "objects", "precision", "recall", "mAP50", "mAP50-95"), cells)
        return f"{table}\nPrecision and recall are at conf={scores.confidence:.3f}, where F1 is best."

    def __repr__(self) -> str:
        return self.table()


def _mean(values: Array) -> float:
    return float(values.mean()) if len(values) else 0.0
