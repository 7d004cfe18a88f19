"""The training loop over epochs and steps. It knows nothing of files or validation, which are its callbacks' work."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lookonce.training.data.batch import Batch
from lookonce.training.heap import keeping_freed_memory
from lookonce.training.interruption import Interruption, end_by
from lookonce.training.progress import Progress
from lookonce.training.ranks import Ranks
from lookonce.training.sharing import CoreSharing
from lookonce.training.solver.solver import Solver

# Takes the epoch, the step to start from, and whether to mix images. Yields the rest of that epoch's batches.
BatchSource = Callable[[int, int, bool], Generator[Batch]]
_STEPS_BETWEEN_GPU_READS = 50


class Callback:
    """Hooks into the loop. They run on every rank, and for each hook the callbacks run in the order given."""

    def before_training(self, loop: "TrainingLoop") -> None:
        """Called once, also when a run is resumed."""

    def before_epoch(self, loop: "TrainingLoop") -> None:
        """Called before an epoch's batches. In an epoch that was resumed midway, `loop.progress.step` is not 0."""

    def before_step(self, loop: "TrainingLoop") -> None:
        """Called before each forward pass."""

    def before_update(self, loop: "TrainingLoop") -> None:
        """Called between the backward pass and the optimiser's update, which may be made only every few steps.

        The gradients of `loop.solver.network` are averaged over the ranks, free of the loss scale and not yet clipped.
        They may not be finite, and then the update is skipped.
        """

    def after_step(self, loop: "TrainingLoop") -> None:
        """Called after each step, with `loop.loss_terms` set. To read a tensor here, see `loop.may_read_tensors`."""

    def after_batches(self, loop: "TrainingLoop") -> None:
        """Called after an epoch's last step, with `loop.epoch_losses` set, but before the epoch counts as finished."""

    def after_epoch(self, loop: "TrainingLoop") -> None:
        """Called once `loop.progress` counts the epoch, and says whether it was the last."""

    def after_training(self, loop: "TrainingLoop") -> None:
        """Called when the run has finished, but not after an error or an interruption."""

    def on_interruption(self, loop: "TrainingLoop") -> None:
        """Called between two steps after Ctrl-C or SIGTERM, just before the program ends."""

    def close(self) -> None:
        """Release what the callback holds. This is called however the loop ends."""


class TrainingLoop:
    """Feeds batches to a solver until its schedule is over, or until a callback on any rank sets `stop`."""

    loss_terms: Tensor  # of the latest step, on the device
    epoch_losses: Tensor  # the mean loss terms of the latest epoch, over all ranks, on the CPU

    def __init__(
        self,
        solver: Solver,
        batches: BatchSource,
        ranks: Ranks,
        callbacks: Sequence[Callback] = (),
        *,
        progress: Progress | None = None,
        started: float | None = None,
        interruption: Interruption | None = None,
    ) -> None:
        """`progress` is where to resume. A time budget counts from `started`, a value of `time.monotonic`."""
        self.solver, self.schedule, self.ranks = solver, solver.schedule, ranks
        self.progress = progress or Progress()
        self.position = 0.0  # in the schedule; the same on all ranks
        self.stop = False  # set this to end the run with the current epoch
        self.epoch_end_seconds = 0.0  # what the callbacks took at the end of the previous epoch
        self._batches = batches
        self._callbacks = callbacks
        self._interruption = interruption or Interruption()
        self._clock_start = (time.monotonic() if started is None else started) - self.progress.seconds
        zeros = [0.0] * len(solver.objective.names)
        self._loss_sums = torch.tensor(self.progress.loss_sums or zeros, device=ranks.device)

    def run(self) -> None:
        with ExitStack() as stack:
            self._sharing = stack.enter_context(closing(CoreSharing()))
            if self.ranks.device.type == "cpu":
                stack.enter_context(keeping_freed_memory())
            for callback in self._callbacks:
                stack.callback(callback.close)
            self._call("before_training")
            while not self.progress.finished:
                self._train_epoch()
                self._end_epoch()
            self._call("after_training")

    def _train_epoch(self) -> None:
        progress = self.progress
        self._synchronise()
        if progress.step == 0:
            progress.mixing = self.schedule.mixes_images(self.position)
        self._call("before_epoch")
        self.solver.set_modes()  # a callback may have called `eval`
        with closing(self._batches(progress.epoch, progress.step, progress.mixing)) as batches:
            for batch in batches:
                self._step(batch)
                self._synchronise()
                if self.schedule.is_over(self.position):
                    break
        if self.schedule.is_over(self.position) and self.solver.pending_steps:
            self._update()

    def _step(self, batch: Batch) -> None:
        self._call("before_step")
        self.loss_terms = self.solver.backward(batch, self.position)
        if self.solver.pending_steps >= self.schedule.steps_per_update(self.position):
            self._update()
        self._loss_sums += self.loss_terms.nan_to_num(0, 0, 0)
        self.progress.step += 1
        if self.ranks.device.type == "cpu":
            self._sharing.check()
        self._call("after_step")

    def _update(self) -> None:
        self.solver.unscale_gradients()
        self._call("before_update")
        self.solver.update(self.position)

    def _end_epoch(self) -> None:
        progress, started = self.progress, time.monotonic()
        sums_by_rank = self.ranks.gather(self._loss_sums.tolist())
        self.epoch_losses = torch.tensor(np.mean(sums_by_rank, axis=0) / progress.step)
        self._call("after_batches")
        progress.epoch += 1
        progress.step = 0
        self._loss_sums.zero_()
        progress.finished = self.schedule.is_over(self.position) or self._any_rank_stops()
        self._call("after_epoch")
        progress.finished = progress.finished or self._any_rank_stops()
        self.epoch_end_seconds = time.monotonic() - started

    def _synchronise(self) -> None:
        """Agree with the other ranks on the position. If any rank was interrupted, end the program."""
        seconds, signal = self.ranks.highest(self.seconds() + self.epoch_end_seconds, self._interruption.signal)
        if signal:
            self._call("on_interruption")
            self.ranks.highest(0)  # a barrier, since a launcher may end all ranks as soon as one exits
            end_by(int(signal))
        self.position = self.schedule.position(self.steps_done, seconds)

    def _any_rank_stops(self) -> bool:
        return bool(self.ranks.highest(self.stop)[0])

    def _call(self, hook: str) -> None:
        for callback in self._callbacks:
            getattr(callback, hook)(self)

    @property
    def steps_done(self) -> int:
        return self.progress.epoch * self.schedule.steps_per_epoch + self.progress.step

    @property
    def may_read_tensors(self) -> bool:
        """Whether to read the device's tensors after this step. Each read waits for a GPU, so there it is rare."""
        return self.ranks.device.type == "cpu" or self.progress.step % _STEPS_BETWEEN_GPU_READS == 1

    def seconds(self) -> float:
        """Return the time that the run has taken, including that before it was resumed."""
        return time.monotonic() - self._clock_start

    def running_loss(self) -> float:
        """Return this rank's mean total loss in the epoch so far. This waits for the device."""
        return self._loss_sums.sum().item() / self.progress.step

    def progress_to_save(self) -> Progress:
        """Return the progress with the current time and loss sums. This waits for the device."""
        return replace(self.progress, seconds=self.seconds(), loss_sums=self._loss_sums.tolist())
