"""From a scored split to a report's figures."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.datasets.sizes import TINY, tiny_objects
from lookonce.evaluation.analysis.diagnosis import KINDS, Case, Diagnosis
from lookonce.evaluation.analysis.figures import (
    LOWEST_CONF,
    NEGLIGIBLE,
    STEPS,
    ClassFigures,
    ErrorFigures,
    Example,
    Figures,
    Rival,
    SizeFigures,
)
from lookonce.evaluation.bootstrap import FEWEST_IMAGES, difference, interval
from lookonce.evaluation.matching import ImageMatches
from lookonce.evaluation.metrics.objects import MeasureMetrics, ObjectMetrics
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.evaluation.scorer import SIZES, score
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.prediction.thresholds import OTHERS
from lookonce.tasks import task_named
from lookonce.tasks.detect import BOXES

GALLERY, MOST_SUSPECTS = 12, 1000
_LEAST_SUSPICION = 0.5
_FOREIGN = "another class"  # a classifier's answer that the data has no name for
_SHAPES = {"seg": "poor mask", "pose": "poor keypoints"}


def rival_of(own: ScoredSplit, other: ScoredSplit, model: str, size: int) -> Rival:
    gain = {
        name: difference(part.scores, other.resampled[name].scores, part.images, part.examples)
        for name, part in own.resampled.items()
    }
    mine, theirs = (list(side.resampled.values())[-1].by_class for side in (own, other))
    gain_by_class = {
        name: difference(mine[number], theirs[number], *own.examples_of(number))
        for number, name in own.metrics.names.items()
        if not np.isnan(mine[number, 0])
    }
    return Rival(model, size, other.intervals, gain, gain_by_class)


class Crop(NamedTuple):
    sample: Sample
    found: Instances  # one row or none
    label: Instances


class Analysis:
    def __init__(self, heading: Figures, scored: ScoredSplit, source: Path) -> None:
        """`heading` says what was scored. Paths are given from the folder that holds both `source` and the images."""
        places = [str(source / "_" if source.is_dir() else source), *(sample.path for sample in scored.samples)]
        shared = os.path.commonprefix(places)  # noqa: RUF071, since `commonpath` raises across drives
        self._scored, self._home = scored, shared[: shared.rfind(os.sep) + 1]
        metrics, measures = scored.metrics, task_named(heading.task).measures
        self._matching, repeats = metrics.matching, Counter(metrics.names.values())
        self._names = {at: f"{name} ({at})" if repeats[name] > 1 else name for at, name in metrics.names.items()}
        self._names[len(self._names)] = _FOREIGN
        self._diagnosis = Diagnosis(metrics.matching, scored.matches, (measures or [BOXES])[0].overlaps)
        self._conf = max(metrics.box.confidence, heading.least_conf) if isinstance(metrics, ObjectMetrics) else 0.0
        self._curves = self._diagnosis.curves(len(self._names))
        self.crops: dict[int, Crop] = {}  # by the `id` of an example

        self.figures = figures = replace(heading, images=len(scored.samples), conf=self._conf)
        figures.scores = scored.intervals
        figures.labelled_images = scored.labelled_images
        figures.metrics, figures.classes = metrics.results_dict, self._classes()
        figures.confusions = [
            (self._names.get(labelled), self._names.get(found), count)
            for labelled, found, count in self._diagnosis.confusions(self._conf).tolist()
        ]
        # A detection under the best threshold is one that the model does not stand by.
        suspects = self._diagnosis.suspects(max(_LEAST_SUSPICION, self._conf))[:MOST_SUSPECTS]
        figures.suspects = [self._example(*self._diagnosis.objects_of(case)) for case in suspects]
        if not isinstance(metrics, ObjectMetrics):
            figures.errors = [self._errors("wrong class", 1 - metrics.top1)]
            return
        own = {entry.name: entry.conf for entry in figures.classes if not entry.is_rare}
        if own and figures.recommends_conf and 1 < len(repeats) == len(metrics.names) and OTHERS not in repeats:
            figures.conf_by_class = own | {OTHERS: self._conf}
        figures.errors = [self._errors(kind, self._gain(kind)) for kind in KINDS] + self._poor_shapes(metrics)
        figures.sizes = _sizes(metrics, scored.matches)
        if not figures.tile and (tiny := tiny_objects(scored.samples, figures.imgsz)):
            figures.tiny_share = tiny[0]
            figures.tiny_objects = (
                f"{tiny[0]:.0%} of the objects are under {TINY} pixels wide at imgsz={figures.imgsz}.",
                tiny[1],
            )

    def _classes(self) -> list[ClassFigures]:
        matching, count, entries = self._matching, len(self._names), []
        steps = np.searchsorted(np.arange(STEPS) / STEPS, matching.scores)  # how many thresholds each is above

        def above(chosen: Array) -> Array:
            cells = np.bincount(matching.classes[chosen] * (STEPS + 1) + steps[chosen], minlength=count * (STEPS + 1))
            return cells.reshape(count, -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

        hits, alarms = above(matching.hit[:, 0]), above(matching.miss[:, 0])
        right, wrong = (
            np.bincount(matching.classes[part[:, 0] & (matching.scores > self._conf)], minlength=count)
            for part in (matching.hit, matching.miss)
        )
        present = np.unique(matching.true_classes[matching.counted])
        self.figures.other_false_alarms = np.delete(alarms, present, axis=0).sum(axis=0).tolist()
        for number in present.tolist():
            images, examples = self._scored.examples_of(number)
            objects = int(examples[0])
            balance = hits[number] / (hits[number] + alarms[number] + objects)  # half of F1
            balance[: round(LOWEST_CONF * STEPS)], is_rare = 0, images < FEWEST_IMAGES
            best = np.flatnonzero(balance == balance.max())
            entries.append(
                ClassFigures(
                    self._names[number],
                    objects,
                    images,
                    is_rare,
                    float(right[number] / max(right[number] + wrong[number], 1)),
                    float(right[number] / objects),
                    {
                        name: interval(part.by_class[number], images, examples)
                        for name, part in self._scored.resampled.items()
                    },
                    self._conf if is_rare or not balance.any() else int(best[len(best) // 2]) / STEPS,
                    self._curves[number].round(3).tolist(),
                    hits[number].tolist(),
                    alarms[number].tolist(),
                )
            )
        return entries

    def _gain(self, kind: str) -> float:
        return max(_mean(self._diagnosis.curves(len(self._names), kind), 1.0) - _mean(self._curves, 1.0), 0.0)

    def _errors(self, kind: str, gain: float) -> ErrorFigures:
        matching, (rows, labels) = self._matching, self._diagnosis.cases(kind)
        if kind == "missed":  # the largest are the hardest to excuse
            sides = np.concatenate(
                [image.truth.boxes[:, 2:] - image.truth.boxes[:, :2] for image in self._scored.matches]
            )
            labels = labels[np.argsort(-sides[labels].min(axis=1), kind="stable")]
            firsts = np.unique(matching.true_images[labels], return_index=True)[1]
            labels = labels[np.argsort(~np.isin(np.arange(len(labels)), firsts), kind="stable")]  # images in turn
            subjects = [self._names[number] for number in matching.true_classes[labels].tolist()]
        else:
            sure = matching.scores[rows] > self._conf
            subjects = [self._names[number] for number in matching.classes[rows[sure]].tolist()]
            if kind in ("wrong class", "both"):
                true = matching.true_classes[labels[sure]].tolist()
                subjects = [
                    f"{self._names[number]} taken for {name}" for number, name in zip(true, subjects, strict=True)
                ]
        shown = min(len(subjects), GALLERY) or GALLERY * (gain >= NEGLIGIBLE)
        cases = map(Case, rows[:shown].tolist(), labels.tolist())
        examples = [self._example(*self._diagnosis.objects_of(case)) for case in cases]
        return ErrorFigures(kind, len(subjects), gain, _commonest(subjects), examples)

    def _poor_shapes(self, metrics: ObjectMetrics) -> list[ErrorFigures]:
        """Of masks or keypoints: the labels whose box is found and whose shape is not."""
        pairs = [(at, *image.misshapen) for at, image in enumerate(self._scored.matches) if image.misshapen]
        pairs.sort(key=lambda pair: -np.asarray(pair[1].scores)[0])
        entries = []
        for part in metrics.measures[1:]:
            boxes, shapes = self._matching, part.scores.matching
            labels = np.setdiff1d(boxes.partners[boxes.hit[:, 0] & (boxes.scores > self._conf)], shapes.partners)
            subjects = [self._names[number] for number in shapes.true_classes[labels[shapes.counted[labels]]].tolist()]
            reachable = metrics.box
            if (boxes.counted != shapes.counted).any():  # the boxes of only those labels that have a shape
                own = (image.pairs for image in self._scored.matches)
                alike = [replace(first, true_ignored=second.true_ignored) for first, second in own]
                reachable = MeasureMetrics(score(alike, len(metrics.names)), BOXES)
            gain = max(reachable.map50 - part.map50, 0.0)
            examples = [self._example(*pair) for pair in pairs[: min(len(subjects), GALLERY)]]
            entries.append(ErrorFigures(_SHAPES[part.name], len(subjects), gain, _commonest(subjects), examples))
        return entries

    def _example(self, image: int, found: Instances, label: Instances) -> Example:
        sample = self._scored.samples[image]
        example = Example(
            sample.path.removeprefix(self._home),
            self._names[label.classes[0]] if len(label) else None,
            label.places[0].removeprefix(self._home) if len(label) and label.places is not None else None,
            self._names.get(found.classes[0], _FOREIGN) if len(found) else None,
            round(float(np.asarray(found.scores)[0]), 3) if len(found) else None,
            (label if len(label) else found).boxes[0].astype(float).round(1).tolist(),
        )
        example.place = example.place or sample.label_file.removeprefix(self._home) or None
        self.crops[id(example)] = Crop(sample, found, label)
        return example


def _sizes(metrics: ObjectMetrics, matches: Sequence[ImageMatches]) -> list[SizeFigures]:
    areas = np.concatenate([image.pairs[0].true_areas for image in matches])[metrics.matching.counted]
    return [
        SizeFigures(
            name,
            int(((areas >= low) & (areas < high)).sum()),
            {f"{part.name} mAP": _mean(part.scores.average_precision[:, at], np.nan) for part in metrics.measures},
        )
        for at, (name, (low, high)) in enumerate(SIZES.items())
        if at
    ]


def _mean(values: Array, otherwise: float) -> float:
    return otherwise if np.isnan(values).all() else float(np.nanmean(values))


def _commonest(subjects: list[str]) -> str | None:
    return next((f"{subject} ({count:,})" for subject, count in Counter(subjects).most_common(1)), None)
