"""A classifier's scores."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookonce.evaluation.bootstrap import Interval, Resampled
from lookonce.evaluation.matching import ImageMatches
from lookonce.evaluation.scorer import Matching
from lookonce.geometry.types import Array
from lookonce.support.console import format_table
from lookonce.tasks.task import Task


class ClassMetrics:
    """`objects`, `p`, `r` (which is top-1 within a class), `f1` and `top5_by_class` go by class number."""

    def __init__(
        self, task: Task, matches: Sequence[ImageMatches], names: dict[int, str], speed: dict[str, float]
    ) -> None:
        self.names, self.speed = names, speed  # milliseconds per image
        self.save_dir: Path | None = None
        self.gain: dict[str, Interval] = {}  # after a comparison: this model's score less the other's
        self.targets = np.array([image.truth.classes[0] for image in matches])
        self.predicted = np.array([image.found.classes[0] for image in matches])  # -1 for a class that the data lacks
        self.ranks = np.array([image.rank for image in matches])

        def by_class(classes: Array) -> Array:
            return np.bincount(classes[classes >= 0], minlength=len(self.names))

        self.images, self.objects = len(self.targets), by_class(self.targets)
        self.top1, self.top5 = float(np.mean(self.ranks < 1)), float(np.mean(self.ranks < 5))
        self.fitness = self.weakest = self.top1
        self.p = by_class(self.targets[self.ranks < 1]) / np.maximum(by_class(self.predicted), 1)
        self.r, self.top5_by_class = (
            by_class(self.targets[self.ranks < top]) / np.maximum(self.objects, 1) for top in (1, 5)
        )
        every, right = np.arange(self.images), self.ranks < 1
        self.matching = Matching(
            images=every,
            rows=0 * every,
            classes=np.where(self.predicted < 0, len(names), self.predicted),
            scores=np.concatenate([np.asarray(image.found.scores) for image in matches]),
            hit=right[:, None],
            miss=~right[:, None],
            partners=np.where(right, every, -1),
            true_images=every,
            true_classes=self.targets,
            counted=every >= 0,
        )
        self.f1 = 2 * self.p * self.r / np.maximum(self.p + self.r, 1e-12)

    def resampled(self, draws: Array) -> dict[str, Resampled]:
        """`draws` is as `bootstrap.draw_images` gives it."""
        right, totals = (np.zeros((len(self.names), draws.shape[1])) for _ in range(2))
        np.add.at(right, self.targets, draws * (self.ranks < 1)[:, None])
        np.add.at(totals, self.targets, draws)
        by_class = np.divide(right, totals, out=np.full_like(right, np.nan), where=totals > 0)
        top1 = right.sum(axis=0) / totals.sum(axis=0)
        return {"top-1": Resampled(top1, by_class, self.images, np.array([self.images]))}

    @property
    def results_dict(self) -> dict[str, float]:
        return {"metrics/accuracy_top1": self.top1, "metrics/accuracy_top5": self.top5, "fitness": self.fitness}

    def table(self) -> str:
        present = np.flatnonzero(self.objects).tolist()
        rows = [("all", self.images, self.p[present].mean(), self.top1, self.top5)]
        rows += [(self.names[at], self.objects[at], self.p[at], self.r[at], self.top5_by_class[at]) for at in present]
        cells = [(*row[:2], *(f"{value:.3f}" for value in row[2:])) for row in rows]
        return format_table(("class", "images", "precision", "top-1", "top-5"), cells)

    def __repr__(self) -> str:
        return self.table()
