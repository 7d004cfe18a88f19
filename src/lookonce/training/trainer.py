"""The loop: steps, validation, saving."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from lookonce.errors import TrainingError
from lookonce.evaluation.metrics import Metrics
from lookonce.nn.hardware import TORCH_THREADS
from lookonce.options.train import DEFAULT_EPOCHS
from lookonce.prediction.predictor import OPENCV_THREADS
from lookonce.support.console import notice, plural, progress
from lookonce.tasks import task_named
from lookonce.training import display
from lookonce.training.augmentation import Augmenter, canvas_shape
from lookonce.training.batches import Batches, steps_per_epoch
from lookonce.training.image_store import ImageStore
from lookonce.training.interruption import Interruption, end_by
from lookonce.training.job import Job
from lookonce.training.learner import Learner
from lookonce.training.loggers import LOGGERS, Logger
from lookonce.training.losses import LOSSES
from lookonce.training.ranks import Ranks
from lookonce.training.run_folder import RunFolder
from lookonce.training.schedule import Schedule
from lookonce.training.scoring import Scorer
from lookonce.training.sizing import training_precision
from lookonce.weights.storage import save_weights
from lookonce.weights.weights import Weights

Callbacks = Mapping[str, Sequence[Callable[[Any], object]]]
MOST_SKIPPED_IN_A_ROW = 20
_STEPS_BETWEEN_LOOKS = 50  # at a GPU's numbers, since each look waits for it


class Trainer:
    """Callbacks receive this object. They may read the attributes without an underscore, and set `stop`."""

    def __init__(self, job: Job, ranks: Ranks, callbacks: Callbacks) -> None:
        self._job, self._ranks, self._callbacks = job, ranks, callbacks
        self._standing, self._folder = copy.deepcopy(job.standing), RunFolder(job.folder)
        self._verbose = job.options.verbose and ranks.leads
        self.args, self.recipe, self.best_weights = job.options, job.recipe, job.best
        self.save_dir, self.best, self.last = job.folder, self._folder.best, self._folder.last
        self.epoch, self.epochs = job.standing.epoch, job.planned_epochs  # `epoch` counts from 0
        self.metrics: dict[str, float] = {}  # the latest row of results.csv
        self.fitness: float | None = None
        self.stop = False
        self._best_metrics: Metrics | None = None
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
            loggers = [
                stack.enter_context(LOGGERS[name](self._job)) for name in self.args.log or () if self._ranks.leads
            ]
            self._begin()
            while not self._standing.finished:
                self._close_epoch(self._train_epoch(), loggers)
            self.final_metrics = self._best_metrics or self._scorer.score(self.best_weights)[0]
        self.final_metrics.save_dir = self.save_dir
        if self._verbose:
            display.conclude(self.final_metrics.table(), self.best_weights.epoch, self.best)
        self._emit("on_train_end")
        del self._learner, self._batches, self._scorer  # the model keeps this object, and need not keep the images
        return self

    def _set_up(self) -> None:
        job, ranks, options = self._job, self._ranks, self.args
        plan, size, on_gpu = job.weights.plan, job.weights.image_size, ranks.device.type != "cpu"
        store = ImageStore(size, exact=options.precision == "fp32" or not options.amp)
        if options.cache:
            store.fill(
                [*job.data.train, *job.data.val], ranks.threads, sharers=ranks.on_this_host, visible=self._verbose
            )
        canvas = canvas_shape(job.data.train, size, plan.largest_stride, square=job.recipe.square)
        augmenter = Augmenter(job.data.train, store.pixels, canvas, options, job.recipe)
        workers = (
            options.workers
            if options.workers is not None
            else min(ranks.threads - 1, 8 if on_gpu else ranks.threads // 4)
        )
        share = slice(ranks.rank, None, ranks.count)
        self._batches = Batches(
            augmenter, plan.strides, options.batch, share, options.seed, workers, ranks.device.type == "cuda"
        )
        self._scorer = Scorer(job.data, options, store, ranks)

        steps, budget = steps_per_epoch(len(job.data.train), options.batch), options.time and 3600 * options.time
        most_epochs = options.epochs or (None if budget else DEFAULT_EPOCHS)
        self._schedule = Schedule(job.recipe, options.batch, steps, job.planned_epochs, most_epochs, budget)
        loss = LOSSES[task_named(job.weights.task).loss](plan.strides, options)
        self.loss_names, precision = loss.names, training_precision(options, ranks.device)
        self._learner = Learner(job.weights, self._schedule, loss, ranks.device, precision, ranks.wrap)
        if job.learner_state is not None:
            self._learner.restore(job.learner_state)
        self._skipped_before = self._learner.skipped_updates()[0]
        self.model, self.optimizer = self._learner.network, self._learner.optimizer
        self._loss_sums = torch.tensor(self._standing.loss_sums or [0.0] * len(loss.names), device=ranks.device)
        if self._verbose:
            display.announce(job, ranks, canvas, precision)

    def _begin(self) -> None:
        if self._ranks.leads:
            self._folder.remove_partial_files()
            self._folder.write_arguments(self._job)
            save_weights(self.best_weights, self.best)
            if self._job.learner_state is None:
                self._save(self._job.weights)
        self._emit("on_train_start")

    def _position(self) -> float:
        """The one place where the ranks agree on the clock and on being interrupted. Then the run saves, and ends."""
        standing = self._standing
        seconds, signal = self._ranks.highest(self._seconds() + self._closing_seconds, self._interruption.signal)
        if signal:
            if self._ranks.leads:
                self._save(self._averaged())
                notice(f'Interrupted, and saved. Continue with: lookonce train resume="{self.save_dir}"')
            self._ranks.highest(0)  # a launcher may end all ranks as soon as one exits
            end_by(int(signal))
        return self._schedule.position(standing.epoch * self._schedule.steps_per_epoch + standing.step, seconds)

    def _train_epoch(self) -> float:
        """Returns the position reached."""
        standing, schedule, position = self._standing, self._schedule, self._position()
        self.epoch = standing.epoch
        if standing.step == 0:
            standing.mixing = schedule.mixes_images(position)
            self._emit("on_train_epoch_start")
        label = f"Epoch {standing.epoch + 1}/{max(self.epochs, standing.epoch + 1)}"
        batches = self._batches.of_epoch(standing.epoch, standing.step, mixing=standing.mixing)
        with closing(batches), progress(label, schedule.steps_per_epoch, visible=self._verbose) as update:
            status, first_position, first_seconds = "", position, self._seconds()
            for pixels, targets in batches:
                self.loss_items = self._learner.step(pixels, targets, position)
                self._loss_sums += self.loss_items.nan_to_num(0, 0, 0)
                standing.step += 1
                self._emit("on_train_batch_end")
                if self._ranks.device.type == "cpu" or standing.step % _STEPS_BETWEEN_LOOKS == 0:
                    self._check_divergence(run_is_over=False)
                    status = f"loss {self._loss_sums.sum().item() / standing.step:.2f}, "
                position = self._position()
                pace = (self._seconds() - first_seconds + self._closing_seconds * (position - first_position)) / max(
                    position - first_position, 1e-9
                )
                update(standing.step, f"{status}{pace * (self.epochs - position) / 60:.1f} min for the whole run")
                if schedule.is_over(position):
                    self._learner.update(position)
                    break
        return position

    def _close_epoch(self, position: float, loggers: Sequence[Logger]) -> None:
        standing, options, started = self._standing, self.args, time.monotonic()
        self.tloss = torch.tensor(np.mean(self._ranks.gather(self._loss_sums.tolist()), axis=0) / standing.step)
        self._emit("on_train_epoch_end")
        standing.finished = self._schedule.is_over(position) or bool(self._ranks.highest(self.stop)[0])
        self._check_divergence(run_is_over=standing.finished)
        standing.epoch, standing.step = standing.epoch + 1, 0
        self._loss_sums.zero_()

        weights = self._ranks.from_leader(self._averaged())
        row = {f"train/{name}": value for name, value in zip(self.loss_names, self.tloss.tolist(), strict=True)}
        if options.val or standing.finished:
            metrics, losses = self._scorer.score(weights)
            weights, self.fitness = replace(weights, score=metrics.fitness), metrics.fitness
            row |= {name: value for name, value in metrics.results_dict.items() if name != "fitness"}
            row |= {f"val/{name}": value for name, value in zip(self.loss_names, losses, strict=True)}
            # Until something is found at all, later is better.
            if not self.best_fitness or metrics.fitness > self.best_fitness:
                self.best_weights, self._best_metrics = weights, metrics
            if 0 < options.patience <= standing.epoch - (self.best_weights.epoch or 0) and not standing.finished:
                self._say(f"Stopping: no better score in the last {plural(options.patience, 'epoch')} (patience).")
                standing.finished = True
        rates = {group["kind"]: group["lr"] for group in reversed(self.optimizer.param_groups)}
        row |= {f"lr/pg{index}": rates[kind] for index, kind in enumerate(("kernel", "gain", "bias"))}
        self.metrics = {"epoch": standing.epoch, "time": self._seconds()} | row
        standing.history.append(self.metrics)

        if self._ranks.leads:
            self._record(weights, loggers)
        self._emit("on_fit_epoch_end")
        if self._ranks.highest(self.stop)[0] and not standing.finished:
            standing.finished = True
            if self._ranks.leads:
                self._record_stop(weights)
        self._closing_seconds = time.monotonic() - started

    def _record(self, weights: Weights, loggers: Sequence[Logger]) -> None:
        standing, options = self._standing, self.args
        if self.best_weights is weights:
            save_weights(weights, self.best)
        if options.save_period > 0 and standing.epoch % options.save_period == 0:
            save_weights(weights, self.best.with_stem(f"epoch{standing.epoch}"))
        self._folder.write_results(standing.history)
        if options.save or standing.finished:
            self._save(weights)
            self._emit("on_model_save")
        if self._verbose:
            display.print_epoch(self.metrics, self._schedule.most_epochs, self.best_weights is weights)
        for log in loggers:
            log(self.metrics)

    def _record_stop(self, weights: Weights) -> None:
        if self.best_fitness is None:  # never validated, so all that `best` holds is the start
            self.best_weights = weights
            save_weights(weights, self.best)
        self._save(weights)

    def _save(self, weights: Weights) -> None:
        self._standing.seconds, self._standing.loss_sums = self._seconds(), self._loss_sums.tolist()
        self._folder.write_checkpoint(self._job, self._standing, weights, self._learner.state())

    def _averaged(self) -> Weights:
        weights = replace(
            self._job.weights, tensors=self._learner.averaged_tensors(), epoch=self._standing.epoch, score=None
        )
        if not weights.is_finite():
            raise self._diverged("its weights are no longer finite")
        return weights

    def _check_divergence(self, *, run_is_over: bool) -> None:
        in_all, in_a_row, updates = self._learner.skipped_updates()
        if in_a_row >= MOST_SKIPPED_IN_A_ROW or (run_is_over and 2 * in_a_row > updates):
            raise self._diverged(f"the loss or its gradient was not finite in the last {plural(in_a_row, 'step')}")
        if in_all > self._skipped_before and self._standing.step == self._schedule.steps_per_epoch:
            self._say(f"Skipped {plural(in_all - self._skipped_before, 'step')} whose loss or gradient was not finite.")
            self._skipped_before = in_all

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
