"""The search: trial after trial, each changed, trained, measured and saved, until the time or the ideas run out."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lookonce.checkpoints.loading import load_model
from lookonce.checkpoints.storage import read_weights, save_weights
from lookonce.checkpoints.weights import Weights
from lookonce.engines.selection import Engines
from lookonce.network.passes.pruning import trace_channels, with_channels
from lookonce.network.passes.rewriting import map_heads
from lookonce.network.summary import summarise
from lookonce.optimize.agreement import VISIBLE
from lookonce.optimize.budget import Budget
from lookonce.optimize.costs import CHANNELS_AT_ONCE, fit_value_cost
from lookonce.optimize.folder import SearchFolder, SearchState
from lookonce.optimize.judge import objects_by_class
from lookonce.optimize.planning import BOLD_CUT, Step, next_step, steering_precision
from lookonce.optimize.problem import Problem
from lookonce.optimize.quantisation import write_int8
from lookonce.optimize.recovery import Recovery
from lookonce.optimize.shortcuts import take_shortcuts
from lookonce.optimize.trials import Candidate, Precision, Trial
from lookonce.support.files import staging_folder

_FEWEST_STAGES, _MOST_STAGES = 3, 8  # into which the time is divided
_STAGE_SECONDS = 100  # between those
_PRUNING_SHARE = 0.35  # of a stage's training
_LEAST_PRUNING = 0.95  # a network is not pruned for less of a saving than down to this share
_SHORTCUT_BUDGETS = 1.5  # in a bold cut, a smaller input may lose so many allowed drops. Training wins some back


class Search:
    def __init__(self, problem: Problem, folder: SearchFolder, state: SearchState, started: float) -> None:
        """`started` is when this call began, by `time.monotonic`."""
        self._problem, self._folder, self._state = problem, folder, state
        self._clock_start = started - state.seconds
        judge = problem.judge
        objects = objects_by_class(judge.samples, len(judge.names))
        self._budget = Budget(judge.scores(Engines(problem.original)), problem.allowed_drop, judge.names, objects)
        self._measuring_seconds = 0.0  # what measuring the latest trial took

    def seconds(self) -> float:
        """Return the time spent, including that before the search was resumed."""
        return time.monotonic() - self._clock_start

    def run(self, on_step: Callable[[], None], on_trial: Callable[[Trial], None]) -> None:
        """Search until the end. `on_step` is called at each step of training, and `on_trial` with each new trial."""
        problem, state = self._problem, self._state
        recovery = Recovery(problem.data, problem.original, problem.teacher, problem.training, problem.ranks, on_step)
        recovery.epochs = state.epochs
        if not state.trials:
            on_trial(self._record(problem.original, None, 0.0, "the original"))
        while (stages := self._stages_left()) and (step := next_step(state.trials, problem.allowed_drop, stages)):
            seconds = self._seconds_left() * step.stages / stages - self._measuring_seconds
            before = read_weights(self._folder.weights_of(step.parent.number))
            before = replace(before, origin=None)  # a trial is no ancestor of the result
            after = self._advance(before, step, recovery, seconds)
            if after is None:
                return
            state.epochs = recovery.epochs
            on_trial(self._record(after, step.parent.number, step.cut, _changes(before, after)))

    def _seconds_left(self) -> float:
        """Return the time for more trials. Finishing takes about twice as long as measuring one."""
        return self._state.budget - self.seconds() - 2 * self._measuring_seconds

    def _stages_left(self) -> int:
        budget, left = self._state.budget, self._seconds_left()
        planned = min(max(budget / _STAGE_SECONDS, _FEWEST_STAGES), _MOST_STAGES)
        affordable = left // (3 * self._measuring_seconds) if self._measuring_seconds else planned
        return max(int(min(round(planned * left / budget), affordable)), 0)

    def _advance(self, weights: Weights, step: Step, recovery: Recovery, seconds: float) -> Weights | None:
        """Change a network and train it, in about so many seconds. Returns None if nothing more can be cut."""
        if not step.cut:
            return recovery.train(weights, seconds)
        started = self.seconds()
        tolerance = (_SHORTCUT_BUDGETS * self._problem.allowed_drop + step.slack / 2) * step.cut / BOLD_CUT
        drop = step.parent.candidates["float"].verdict.drop
        changed = take_shortcuts(weights, self._drop_of, drop, tolerance, (1 - step.cut) ** 2)
        value_cost = self._value_cost()
        seconds = max(seconds - (self.seconds() - started), seconds / 2)

        # Half of what a smaller input saves counts towards the cut. The rest comes on top, since it has proved cheap.
        share = (1 - step.cut) * weights.image_size / changed.image_size
        if share < _LEAST_PRUNING:
            changed = recovery.prune(changed, share, value_cost, _PRUNING_SHARE * seconds)
            seconds *= 1 - _PRUNING_SHARE
        if (changed.graph, changed.image_size) == (weights.graph, weights.image_size):
            return None
        return recovery.train(changed, seconds)

    def _drop_of(self, weights: Weights) -> float:
        return self._budget.verdict(self._problem.judge.scores(Engines(weights))).drop

    def _value_cost(self) -> float:
        """Time the original at several widths, once, to learn what takes the time on this machine."""
        if self._state.value_cost is None:
            variants = [_thinned(self._problem.original, share) for share in (1.0, 0.7, 0.45, 0.25)]
            milliseconds = self._time(variants, dense_only=True)
            self._state.value_cost = fit_value_cost([each.for_inference().graph for each in variants], milliseconds)
        return self._state.value_cost

    def _with_faster_head(self, weights: Weights) -> Weights:
        """Run the box branches at every anchor point, once that is faster than picking out the points of objects."""
        if not (weights.graph.head.sparse and weights.graph.head.levels):
            return weights
        dense = replace(weights, graph=map_heads(weights.graph, lambda head: replace(head, sparse=False)))
        sparse_time, dense_time = self._time([weights, dense], dense_only=False)
        return dense if dense_time < sparse_time else weights

    def _time(self, variants: Sequence[Weights], *, dense_only: bool) -> list[float]:
        """Time networks side by side, in the precision that the search steers by.

        With `dense_only`, their weights may be anything: no object passes the threshold, and no value stays in float.
        """
        problem, conf = self._problem, 1.0 if dense_only else VISIBLE
        if steering_precision(self._state.trials[0], problem.allowed_drop) == "float":
            return problem.judge.milliseconds(*map(Engines, variants), conf=conf)
        samples = problem.data.train[:1] if dense_only else problem.data.train
        with staging_folder(self._folder.work / "timing", 0) as scratch:
            files = [
                write_int8(weights, samples, scratch / str(number), problem.inference, spare_sensitive=not dense_only)
                for number, weights in enumerate(variants)
            ]
            return problem.judge.milliseconds(*(Engines(load_model(file)[0]) for file in files), conf=conf)

    def _record(self, weights: Weights, parent: int | None, cut: float, changes: str) -> Trial:
        """Save a network in float and in INT8, measure both as they would be deployed, and save the search."""
        started, problem, folder, number = self.seconds(), self._problem, self._folder, len(self._state.trials)
        weights = self._with_faster_head(weights) if parent is not None else weights
        folder.clear_trial(number)
        save_weights(weights, plain := folder.weights_of(number))
        files: dict[Precision, Path] = {"float": plain}
        files["INT8"] = write_int8(weights, problem.data.train, plain.parent, problem.inference)
        models = {precision: Engines(load_model(file)[0]) for precision, file in files.items()}

        candidates = {}
        for precision, milliseconds in zip(models, problem.judge.milliseconds(*models.values()), strict=True):
            is_original = parent is None and precision == "float"
            scores = self._budget.original if is_original else problem.judge.scores(models[precision])
            headline = {name: float(np.nan_to_num(score.scores[0])) for name, score in scores.items()}
            file = files[precision].relative_to(folder.path).as_posix()
            verdict = self._budget.verdict(scores)
            candidates[precision] = Candidate(number, precision, file, milliseconds, headline, verdict)

        gigaflops = summarise(weights.graph, weights.size).gigaflops
        self._state.trials.append(Trial(number, parent, cut, changes, weights.image_size, gigaflops, candidates))
        self._state.seconds = self.seconds()
        folder.save(self._state)
        self._measuring_seconds = self.seconds() - started
        return self._state.trials[-1]


def _thinned(weights: Weights, share: float) -> Weights:
    """Keep the first channels of each group. The result is good only for timing."""
    channels = trace_channels(weights.graph)
    kept = np.ones(channels.count, bool)
    for group in channels.groups:
        kept[group.ids[CHANNELS_AT_ONCE * max(round(share * len(group.ids) / CHANNELS_AT_ONCE), 1) :]] = False
    graph, tensors = with_channels(weights.graph, weights.tensors, channels, kept)
    return replace(weights, graph=graph, tensors=tensors)


def _changes(before: Weights, after: Weights) -> str:
    changes = [f"stride {stride} dropped" for stride in set(before.graph.head.strides) - set(after.graph.head.strides)]
    if after.image_size != before.image_size:
        changes.append("smaller input")
    if after.graph.tensor_shapes != before.graph.tensor_shapes:
        changes.append("pruned")
    return ", ".join(changes) or "trained further"
