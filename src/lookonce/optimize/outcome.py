"""The end of a search: the chosen model is checked once more beside the original, on images that chose nothing."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookonce.checkpoints.loading import load_model
from lookonce.engines.selection import Engines
from lookonce.evaluation.bootstrap import Interval, difference
from lookonce.optimize.folder import SearchFolder
from lookonce.optimize.judge import Judge, objects_by_class
from lookonce.optimize.planning import WORTHWHILE
from lookonce.optimize.problem import Problem
from lookonce.optimize.regressions import Regression, find_regressions
from lookonce.optimize.trials import Candidate, Trial, faster_alternatives, fastest_passing


class ClassScores(NamedTuple):
    name: str
    objects: int
    original: float
    chosen: float


@dataclass(frozen=True)
class Comparison:
    """The two models on one split, by one measure. Scores go from 0 to 1, and are NaN where nothing can be scored."""

    split: str
    measure: str
    images: int
    original: float
    chosen: float
    change: Interval
    classes: list[ClassScores]


@dataclass(frozen=True)
class Outcome:
    trials: list[Trial]
    chosen: Candidate
    original_milliseconds: float  # the two were timed side by side
    chosen_milliseconds: float
    comparisons: list[Comparison]
    regressions: list[Regression]

    @property
    def is_faster(self) -> bool:
        return self.chosen is not self.trials[0].candidates["float"]

    @property
    def alternatives(self) -> list[Candidate]:
        return faster_alternatives(self.trials, self.chosen)

    @property
    def speed_up(self) -> float:
        return self.original_milliseconds / self.chosen_milliseconds


def conclude(problem: Problem, trials: list[Trial], folder: SearchFolder) -> Outcome:
    """Choose the fastest candidate within the budget, or the original if that is no faster when timed beside it."""
    chosen, plain = fastest_passing(trials), trials[0].candidates["float"]
    before, after = Engines(problem.original), Engines(load_model(folder.path / chosen.file)[0])
    original_milliseconds, chosen_milliseconds = problem.judge.milliseconds(before, after, rounds=5)
    if chosen is plain or WORTHWHILE * chosen_milliseconds > original_milliseconds:
        return Outcome(trials, plain, original_milliseconds, original_milliseconds, [], [])

    comparisons = _compare(problem.judge, "val" if problem.judge.has_labels else "later footage", before, after)
    if problem.test_judge:
        comparisons += _compare(problem.test_judge, "test", before, after)
    regressions = find_regressions(problem.judge, before, after)
    return Outcome(trials, chosen, original_milliseconds, chosen_milliseconds, comparisons, regressions)


def _compare(judge: Judge, split: str, original: Engines, chosen: Engines) -> list[Comparison]:
    objects, before, after = objects_by_class(judge.samples, len(judge.names)), *map(judge.scores, (original, chosen))
    comparisons = []
    for measure, own in after.items():
        theirs = before[measure]
        classes = [
            ClassScores(judge.names[number], int(objects[number]), theirs.by_class[number, 0], own.by_class[number, 0])
            for number in np.flatnonzero(objects).tolist()
        ]
        change = difference(own.scores, theirs.scores, own.images, own.examples)
        comparisons.append(
            Comparison(split, measure, len(judge.samples), theirs.scores[0], own.scores[0], change, classes)
        )
    return comparisons
