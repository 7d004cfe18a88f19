"""The network as it learns: one step, the optimiser, the average of the weights, and all of it as tensors."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from lookonce.backends.torch.hardware import DTYPES
from lookonce.backends.torch.module import Network
from lookonce.checkpoints.weights import Weights
from lookonce.geometry.types import Array
from lookonce.network.custom_blocks import stored_tensors
from lookonce.options.train import TrainOptions
from lookonce.training.distributed.ranks import Ranks
from lookonce.training.losses.base import Loss
from lookonce.training.losses.targets import Targets
from lookonce.training.setup.sizing import training_precision
from lookonce.training.solver.optimizer import make_optimizer, set_rates
from lookonce.training.solver.schedule import Schedule

MAX_GRADIENT_NORM = 10.0


class Learner:
    """Nothing in a step waits for the device: whether it was finite is a tensor that the update itself consults."""

    def __init__(self, weights: Weights, schedule: Schedule, loss: Loss, options: TrainOptions, ranks: Ranks) -> None:
        device, precision = ranks.device, training_precision(options, ranks.device)
        self.network = Network(weights.graph, weights.tensors).to(device)
        self._schedule, self._recipe, self._loss, self._device = schedule, schedule.recipe, loss, device
        self._dtype, self._seed = DTYPES[precision], (options.seed, ranks.rank)
        self.network.dropout.p = options.dropout
        self._draws = bool(options.dropout or weights.custom_blocks)
        freeze = self._recipe.freeze
        self._frozen = [self.network.model[row] for row in (range(freeze) if isinstance(freeze, int) else freeze)]
        self.set_modes()
        self._statistics = self._join_statistics()
        self._learning = {name: tensor for name, tensor in self.network.named_parameters() if tensor.requires_grad}
        self._forward = ranks.wrap(self.network)
        self.optimizer = make_optimizer(self._learning, self._recipe)
        self._live = stored_tensors(self.network)
        self._average = {name: tensor.clone() for name, tensor in self._live.items()}
        self._scale = torch.tensor(1024.0 if precision == "fp16" else 1.0, device=device)  # of the loss
        self.updates = self._pending = 0  # updates made, and steps since the last
        self._finite_run = torch.zeros((), dtype=torch.int32, device=device)
        self.skipped, self.skipped_in_a_row = torch.zeros((), device=device), torch.zeros((), device=device)

    def set_modes(self) -> None:
        """Frozen rows keep their BatchNorm statistics too."""
        self.network.train()
        for norm in self.network.batch_norms():
            norm.momentum = self._recipe.norm_momentum
            norm.train(self._recipe.norm_momentum > 0)
        for row in self._frozen:
            row.eval().requires_grad_(False)

    def _join_statistics(self) -> Tensor:
        """Make all of BatchNorm's statistics parts of one tensor, which is cheap to guard."""
        buffers = [buffer for norm in self.network.batch_norms() for buffer in norm.buffers()]
        joined = torch.cat(buffers)
        for buffer, part in zip(buffers, joined.split([len(buffer) for buffer in buffers]), strict=True):
            buffer.data = part
        return joined

    def step(self, pixels: Tensor, targets: Targets, position: float) -> Tensor:
        """Learn from a batch, and return its loss terms."""
        statistics = self._statistics.clone()
        with (
            self._own_randomness(),
            torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32),
        ):
            outputs = self._forward(pixels.to(self._device, non_blocking=self._device.type == "cuda"))
        terms = self._loss(outputs, targets.to(self._device), position / self._schedule.planned_epochs)
        (terms.sum() * (self._schedule.batch if self._loss.times_batch else 1) * self._scale).backward()
        self._statistics.copy_(torch.where(self._statistics.isfinite().all(), self._statistics, statistics))
        self._pending += 1
        if self._pending >= self._schedule.steps_per_update(position):
            self.update(position)
        return terms.detach()

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Dropout draws from torch's generator, which is the user's, and which a resumed run could not restore."""
        on_gpu = self._device.type == "cuda"
        with torch.random.fork_rng([self._device] if on_gpu else [], enabled=self._draws):
            if self._draws:
                generator = torch.cuda.default_generators[self._device.index] if on_gpu else torch.default_generator
                generator.manual_seed(hash((*self._seed, self.updates, self._pending)))
            yield

    @torch.no_grad()
    def update(self, position: float) -> None:
        """Apply the gradients gathered so far, unless they are not finite."""
        if not self._pending:
            return
        gradients = [tensor.grad for tensor in self._learning.values() if tensor.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients) / self._scale
        torch._foreach_mul_(gradients, (MAX_GRADIENT_NORM / (norm + 1e-6)).clamp(max=1) / self._scale)
        broken = (~norm.isfinite()).float()
        set_rates(self.optimizer, self._schedule, position)
        if self.optimizer.defaults.get("fused"):
            self.optimizer.found_inf = broken  # type: ignore[attr-defined]
            self.optimizer.step()
        elif not broken:
            self.optimizer.step()
        self.optimizer.zero_grad()
        if self._dtype == torch.float16:
            torch._amp_update_scale_(self._scale, self._finite_run, broken, 2.0, 0.5, 2000)
        self.skipped += broken
        self.skipped_in_a_row.add_(1).mul_(broken)
        self.updates, self._pending = self.updates + 1, 0
        torch._foreach_lerp_(list(self._average.values()), list(self._live.values()), 1 - self._average_decay())

    def _average_decay(self) -> float:
        if self._recipe.average_share is None:
            return 0.9999 * (1 - math.exp(-self.updates / 2000))
        # Weights that grow as a power of the update's number span the same share of a run of any length.
        return (1 - 1 / self.updates) ** (1 / self._recipe.average_share)

    def rates(self, position: float) -> dict[str, float]:
        """Return the learning rates, under the names of results.csv."""
        set_rates(self.optimizer, self._schedule, position)
        rates = {group["kind"]: group["lr"] for group in self.optimizer.param_groups}
        return {f"lr/pg{index}": rates[kind] for index, kind in enumerate(("kernel", "gain", "bias"))}

    def averaged_tensors(self) -> dict[str, Array]:
        return _to_arrays(self._average) | self.network.unused_tensors

    def _plain_state(self) -> dict[str, Tensor]:
        counters = {"skipped": self.skipped, "skipped_in_a_row": self.skipped_in_a_row}
        scaling = {"scale": self._scale, "finite_run": self._finite_run}
        return counters | scaling | {f"live/{name}": tensor for name, tensor in self._live.items()}

    def state(self) -> dict[str, Array]:
        """With the averaged tensors, everything that the next step depends on."""
        state = self._plain_state() | {"counts": torch.tensor([self.updates, self._pending])}
        for name, tensor in self._learning.items():
            state |= {f"gradient/{name}": tensor.grad} if tensor.grad is not None else {}
            state |= {f"optimizer/{name}/{part}": value for part, value in self.optimizer.state[tensor].items()}
        return _to_arrays(state)

    def restore(self, state: Mapping[str, Array]) -> None:
        """After construction from the averaged weights."""
        self.updates, self._pending = state["counts"].tolist()
        for name, tensor in self._plain_state().items():
            tensor.copy_(torch.tensor(state[name]))
        if self._dtype != torch.float16:  # a run may move to other hardware
            self._scale.fill_(1)
        parts = {key.rpartition("/")[2] for key in state if key.startswith("optimizer/")}
        for name, parameter in self._learning.items():
            if (gradient := state.get(f"gradient/{name}")) is not None:
                parameter.grad = self._placed(gradient, parameter)
            for part in sorted(parts):
                if (value := state.get(f"optimizer/{name}/{part}")) is not None:
                    self.optimizer.state[parameter][part] = self._placed(value, parameter)

    def _placed(self, value: Array, parameter: Tensor) -> Tensor:
        """Fused updates need the parameter's own memory layout, and their step counts on its device."""
        if value.ndim:
            return torch.empty_like(parameter).copy_(torch.tensor(value))
        return torch.tensor(value, device=self._device if self.optimizer.defaults.get("fused") else "cpu")


def _to_arrays(tensors: Mapping[str, Any]) -> dict[str, Array]:
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()
        for name, tensor in tensors.items()
    }
