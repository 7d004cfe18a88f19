"""Validation after each epoch, and early stopping."""

from dataclasses import replace

from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.geometry.candidates import NotFiniteError
from lookonce.support.console import notice, plural
from lookonce.training.job import Job
from lookonce.training.loop import Callback, TrainingLoop
from lookonce.training.validation.divergence import DivergenceError, finite_ema_weights
from lookonce.training.validation.scoring import Scorer
from lookonce.training.validation.selection import Selection


class Validation(Callback):
    """Scores the EMA, chooses the best weights, adds each epoch's row to the history, and applies `patience`."""

    best_results: ScoredSplit  # once training has finished

    def __init__(self, job: Job, scorer: Scorer) -> None:
        self.selection = Selection(job.best, job.peak or job.best, lambda weights: scorer.score(weights)[0])
        self.latest = job.weights  # the EMA after the latest epoch, with its score if it was validated
        self.fitness: float | None = None  # of the latest validation
        self._options = job.options
        self._scorer = scorer

    def after_epoch(self, loop: TrainingLoop) -> None:
        progress = loop.progress
        self.latest = loop.ranks.from_leader(finite_ema_weights(loop))
        scores = self._validate() if self._options.val or progress.finished else {}

        names = [f"train/{name}" for name in loop.solver.objective.names]
        losses = dict(zip(names, loop.epoch_losses.tolist(), strict=True))
        learning_rates = loop.solver.learning_rates(loop.position)
        progress.history.append({"epoch": progress.epoch, "time": loop.seconds()} | losses | scores | learning_rates)

        epochs_since_peak = progress.epoch - (self.selection.peak.epoch or 0)
        if self._options.val and 0 < self._options.patience <= epochs_since_peak and not progress.finished:
            progress.finished = True
            if loop.ranks.leads:
                notice(f"Stopping: no better score in the last {plural(epochs_since_peak, 'epoch')} (patience).")

    def after_training(self, loop: TrainingLoop) -> None:
        if self.latest.score is None:  # val=False, and a later callback stopped the run
            self._validate()
        self.best_results = self.selection.best_results()

    def _validate(self) -> dict[str, float]:
        """Score the latest weights, and let them compete for `best`. Returns their columns of results.csv."""
        try:
            results, losses = self._scorer.score(self.latest)
        except NotFiniteError:
            raise DivergenceError("its outputs are no longer finite") from None
        self.fitness = results.metrics.fitness
        self.latest = replace(self.latest, score=self.fitness)
        self.selection.add(self.latest, results)
        scores = {name: value for name, value in results.metrics.results_dict.items() if name != "fitness"}
        return scores | {f"val/{name}": value for name, value in losses.items()}
