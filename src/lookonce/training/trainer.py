"""The loop: steps, validation, saving."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from lookonce.backends.torch.hardware import TORCH_THREADS
from lookonce.checkpoints.storage import save_weights
from lookonce.checkpoints.weights import Weights
from lookonce.errors import TrainingError
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.prediction.predictor import OPENCV_THREADS
from lookonce.support.console import notice, plural, progress
from lookonce.training.data.batches import make_batches, training_store
from lookonce.training.data.image_store import ImageStore
from lookonce.training.distributed.ranks import Ranks
from lookonce.training.interruption import Interruption, end_by
from lookonce.training.job import Job
from lookonce.training.losses import loss_for
from lookonce.training.runs import display
from lookonce.training.runs.folder import RunFolder
from lookonce.training.runs.loggers import LOGGERS
from lookonce.training.runs.reporting import RunReport
from lookonce.training.setup.sizing import training_precision
from lookonce.training.solver.solver import Learner
from lookonce.training.validation.scoring import Scorer
from lookonce.training.validation.selection import Selection

Callbacks = Mapping[str, Sequence[Callable[[Any], object]]]
MOST_SKIPPED_IN_A_ROW = 20
_STEPS_BETWEEN_LOOKS = 50  # at a GPU's numbers, since each look waits for it
# A signal is answered only after validation. One that may outlast a scheduler's patience is preceded by a save.
_LONG_VALIDATION_SECONDS, _LONG_VALIDATION_IMAGES = 5, 200


class Trainer:
    """Callbacks receive this object. They may read the attributes without an underscore, and set `stop`."""

    def __init__(self, job: Job, ranks: Ranks, callbacks: Callbacks) -> None:
        self._job, self._ranks, self._callbacks = job, ranks, callbacks
        self._standing, self._folder, self._schedule = copy.deepcopy(job.standing), RunFolder(job.folder), job.schedule
        self._verbose = job.options.verbose and ranks.leads
        self.args, self.recipe, self.best_weights = job.options, job.recipe, job.best
        self.save_dir, self.best, self.last = job.folder, self._folder.best, self._folder.last
        self.epoch, self.epochs = job.standing.epoch, job.planned_epochs  # `epoch` counts from 0
        self.metrics: dict[str, float] = {}  # the latest row of results.csv
        self.fitness: float | None = None
        self.stop = False
        self._closing_seconds = 0.0  # what validating and saving took last time

    @property
    def best_fitness(self) -> float | None:
        return self.best_weights.score

    def run(self, seconds_spent: float = 0.0) -> Self:
        self._clock_start = time.monotonic() - self._standing.seconds - seconds_spent
        with ExitStack() as stack:
            stack.enter_context(TORCH_THREADS.borrowed(self._ranks.threads))
            stack.enter_context(OPENCV_THREADS.borrowed(0))  # its pool would fight torch's for the cores
            self._set_up()
            self._interruption = stack.enter_context(Interruption())
            wanted = self.args.log if self.args.log and self._ranks.leads else ()
            self._loggers = [stack.enter_context(LOGGERS[name](self._job)) for name in wanted]
            self._begin()
            while not self._standing.finished:
                self._train_epoch()
                self._close_epoch()
            best = self._selection.best_results()
            self.final_metrics = best.metrics
            self._write_report(best)
        if self._interruption.signal:  # too late to lose anything, but the program must still end
            end_by(self._interruption.signal)
        self.final_metrics.save_dir = self.save_dir
        if self._verbose:
            display.conclude(self.final_metrics.table(), self.best_weights.epoch, self.best, self.args.plots)
        self.best_weights = self._job.whole(self.best_weights)
        self._emit("on_train_end")
        # The model keeps this object, and need not keep the images.
        del self._learner, self._batches, self._scorer, self._selection, self._report
        return self

    def _set_up(self) -> None:
        job, ranks, options = self._job, self._ranks, self.args
        stores, splits = (training_store(job), ImageStore(job.weights)), (job.data.train, job.data.val)
        for store, samples in zip(stores, splits, strict=True) if options.cache else ():
            share = len(samples) / sum(map(len, splits)) / ranks.on_this_host
            store.fill(samples, ranks.threads, share=share, visible=self._verbose)
        self._batches, self._scorer = make_batches(job, stores[0], ranks), Scorer(job.data, options, stores[1], ranks)
        self._selection = Selection(job.best, job.peak or job.best, lambda weights: self._scorer.score(weights)[0])

        loss = loss_for(job.weights, options)
        self._learner = Learner(job.weights, self._schedule, loss, options, ranks)
        if job.learner_state is not None:
            self._learner.restore(job.learner_state)
        self._skips_reported = int(self._learner.skipped)
        self.model, self.optimizer, self.loss_names = self._learner.network, self._learner.optimizer, loss.names
        self._loss_sums = torch.tensor(self._standing.loss_sums or [0.0] * len(loss.names), device=ranks.device)
        self._report = RunReport(job, self._batches.augmenter) if options.plots and ranks.leads else None
        self._table = display.EpochTable(job, loss.names)
        if self._verbose:
            display.announce(job, ranks, self._batches.augmenter.canvas, training_precision(options, ranks.device))
            self._table.print_header()

    def _begin(self) -> None:
        if self._ranks.leads:
            self._folder.remove_partial_files()
            self._folder.write_arguments(self._job)
            self._save_best()
        if self._job.learner_state is None:
            self._save(self._job.weights)
        self._write_report()
        self._emit("on_train_start")

    def _write_report(self, best: ScoredSplit | None = None) -> None:
        if self._report:
            self._report.write(self._standing.history, self.best_weights.epoch, best)

    def _meet(self) -> None:
        """Between steps, the ranks agree on the run's position. If any was interrupted, the run is saved, and ends."""
        seconds, signal = self._ranks.highest(self._seconds() + self._closing_seconds, self._interruption.signal)
        if signal:
            self._save(self._averaged())
            self._say(f'Interrupted, and saved. Continue with: lookonce train resume="{self.save_dir}"')
            self._ranks.highest(0)  # a launcher may end all ranks as soon as one exits
            end_by(int(signal))
        steps = self._standing.epoch * self._schedule.steps_per_epoch + self._standing.step
        self._position = self._schedule.position(steps, seconds)

    def _train_epoch(self) -> None:
        standing, schedule = self._standing, self._schedule
        self._meet()
        self.epoch = standing.epoch
        if standing.step == 0:
            standing.mixing = schedule.mixes_images(self._position)
            self._emit("on_train_epoch_start")
        self._learner.set_modes()  # a callback may have called `eval`
        label = f"Epoch {standing.epoch + 1}/{max(self.epochs, standing.epoch + 1)}"
        batches = self._batches.of_epoch(standing.epoch, standing.step, mixing=standing.mixing)
        with closing(batches), progress(label, schedule.steps_per_epoch, visible=self._verbose) as update:
            loss = 0.0
            for pixels, targets in batches:
                self.loss_items = self._learner.step(pixels, targets, self._position)
                self._loss_sums += self.loss_items.nan_to_num(0, 0, 0)
                standing.step += 1
                self._emit("on_train_batch_end")
                if self._ranks.device.type == "cpu" or standing.step % _STEPS_BETWEEN_LOOKS == 1:
                    self._check_divergence()
                    loss = self._loss_sums.sum().item() / standing.step
                self._meet()
                update(standing.step, display.status(loss, self._seconds() * (self.epochs / self._position - 1)))
                if schedule.is_over(self._position):
                    break
        if schedule.is_over(self._position):
            self._learner.update(self._position)

    def _close_epoch(self) -> None:
        standing, started = self._standing, time.monotonic()
        self.tloss = torch.tensor(np.mean(self._ranks.gather(self._loss_sums.tolist()), axis=0) / standing.step)
        self._emit("on_train_epoch_end")
        is_last = self._schedule.is_over(self._position) or self._told_to_stop()
        self._check_divergence(run_is_over=is_last)
        if (skipped := int(self._learner.skipped) - self._skips_reported) > 0:
            self._say(f"Skipped {plural(skipped, 'step')} whose loss or gradient was not finite.")
            self._skips_reported += skipped
        weights = self._ranks.from_leader(self._averaged())
        is_long = self._closing_seconds > _LONG_VALIDATION_SECONDS
        is_long |= not self._closing_seconds and len(self._job.data.val) > _LONG_VALIDATION_IMAGES
        if is_long and self.args.save and self.args.val:
            self._save(weights)

        standing.epoch, standing.step = standing.epoch + 1, 0
        self._loss_sums.zero_()
        weights = replace(weights, epoch=standing.epoch)
        scores: dict[str, float] = {}
        if self.args.val or is_last:
            weights, scores = self._validate(weights)
        losses = {f"train/{name}": value for name, value in zip(self.loss_names, self.tloss.tolist(), strict=True)}
        rates = self._learner.rates(self._position)
        self.metrics = {"epoch": standing.epoch, "time": self._seconds()} | losses | scores | rates
        standing.history.append(self.metrics)
        standing.finished = is_last or self._out_of_patience()
        self._record(weights)
        self._emit("on_fit_epoch_end")

        if self._told_to_stop() and not standing.finished:
            standing.finished = True
            self._save(weights if scores else self._validate(weights)[0])
        self._closing_seconds = time.monotonic() - started

    def _validate(self, weights: Weights) -> tuple[Weights, dict[str, float]]:
        """The weights with their score, which are saved as the best if they are, and their columns of results.csv."""
        scored, losses = self._scorer.score(weights)
        metrics = scored.metrics
        weights, self.fitness = replace(weights, score=metrics.fitness), metrics.fitness
        self._selection.add(weights, scored)
        if self._selection.best is not self.best_weights:
            self.best_weights = self._selection.best
            if self._ranks.leads:
                self._save_best()
        scores = {name: value for name, value in metrics.results_dict.items() if name != "fitness"}
        return weights, scores | {f"val/{name}": value for name, value in zip(self.loss_names, losses, strict=False)}

    def _save_best(self) -> None:
        """Write `best`, and the peak if that is another. In this order, a kill at any moment leaves the peak saved."""
        best, peak = self._selection.best, self._selection.peak
        if peak is not best:
            save_weights(self._job.whole(peak), self._folder.peak)
        save_weights(self._job.whole(best), self.best)
        if peak is best:
            self._folder.peak.unlink(missing_ok=True)

    def _told_to_stop(self) -> bool:
        return bool(self._ranks.highest(self.stop)[0])

    def _out_of_patience(self) -> bool:
        waited = self._standing.epoch - (self._selection.peak.epoch or 0)
        if out := self.args.val and 0 < self.args.patience <= waited:
            self._say(f"Stopping: no better score in the last {plural(waited, 'epoch')} (patience).")
        return out

    def _record(self, weights: Weights) -> None:
        standing, options = self._standing, self.args
        if not self._ranks.leads:
            return
        if options.save_period > 0 and standing.epoch % options.save_period == 0:
            save_weights(self._job.whole(weights), self.best.with_stem(f"epoch{standing.epoch}"))
        self._folder.write_results(standing.history)
        if options.save or standing.finished:
            self._save(weights)
            self._emit("on_model_save")
        self._write_report()
        if self._verbose:
            self._table.print_epoch(self.metrics, self.best_weights is weights)
        for log in self._loggers:
            log(self.metrics)

    def _save(self, weights: Weights) -> None:
        if self._ranks.leads:
            self._standing.seconds, self._standing.loss_sums = self._seconds(), self._loss_sums.tolist()
            self._folder.write_checkpoint(self._job, self._standing, weights, self._learner.state())

    def _averaged(self) -> Weights:
        tensors = self._learner.averaged_tensors()
        weights = replace(self._job.weights, tensors=tensors, epoch=self._standing.epoch, score=None)
        if not weights.is_finite():
            raise self._diverged("its weights are no longer finite")
        return weights

    def _check_divergence(self, *, run_is_over: bool = False) -> None:
        in_a_row = int(self._learner.skipped_in_a_row)
        if in_a_row >= MOST_SKIPPED_IN_A_ROW or (run_is_over and 2 * in_a_row > self._learner.updates):
            raise self._diverged(f"the loss or its gradient was not finite in the last {plural(in_a_row, 'step')}")

    def _diverged(self, how: str) -> TrainingError:
        return TrainingError(
            f"The run has diverged in epoch {self.epoch + 1}: {how}. Try a rate lower than lr0={self.recipe.lr0:g}, "
            f"or precision=fp32. The best weights so far are in {self.best}."
        )

    def _seconds(self) -> float:
        return time.monotonic() - self._clock_start

    def _say(self, message: str) -> None:
        if self._ranks.leads:
            notice(message)

    def _emit(self, event: str) -> None:
        for callback in self._callbacks.get(event, ()) if self._ranks.leads else ():
            callback(self)

    def __getstate__(self) -> dict[str, Any]:
        """A model keeps its trainer, and may be pickled. What is private belongs to the process."""
        return {
            name: value for name, value in vars(self).items() if name[0] != "_" and name not in ("model", "optimizer")
        }
