"""The optimisation step: forward, backward, clipping, the optimiser's update and the EMA, and their saved state."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor, nn

from lookonce.backends.torch.hardware import DTYPES
from lookonce.backends.torch.module import Network
from lookonce.checkpoints.weights import Weights
from lookonce.geometry.types import Array
from lookonce.network.custom_blocks import stored_tensors
from lookonce.options.train import TrainOptions
from lookonce.training.data.batch import Batch
from lookonce.training.objective import Objective
from lookonce.training.ranks import Ranks
from lookonce.training.schedule import Schedule
from lookonce.training.solver.ema import EMA
from lookonce.training.solver.optimizer import make_optimizer, set_learning_rates
from lookonce.training.solver.precision import training_precision

MAX_GRADIENT_NORM = 10.0
INITIAL_LOSS_SCALE = 1024.0  # torch's 65,536 would cost a short run its first updates


class Solver:
    """Holds a network in training, and updates it to lower an objective.

    Nothing in a step waits for the device: whether the gradients are finite is a tensor that a fused optimiser reads.
    """

    def __init__(
        self, weights: Weights, objective: Objective, schedule: Schedule, options: TrainOptions, ranks: Ranks
    ) -> None:
        self.objective, self.schedule = objective, schedule
        self._weights = weights
        self._recipe = schedule.recipe
        self._device = ranks.device
        self._dtype = DTYPES[training_precision(options, ranks.device)]
        self._seed = (options.seed, ranks.rank)
        self._draws_random_numbers = bool(options.dropout or weights.custom_blocks)

        self.network = Network(weights.graph, weights.tensors, also=objective.feature_nodes).placed_on(self._device)
        self.network.dropout.p = options.dropout
        self.set_modes()
        self._statistics = _join_batch_norm_statistics(self.network)
        self._parameters = {name: tensor for name, tensor in self.network.named_parameters() if tensor.requires_grad}
        self._forward = ranks.wrap(_NetworkWithObjective(self.network, objective))
        self._live = stored_tensors(self.network)

        self.optimizer = make_optimizer(self._parameters, self._recipe)
        self.ema = EMA(self._live, self._recipe.average_share)
        self.scaler = torch.amp.GradScaler(self._device.type, INITIAL_LOSS_SCALE, enabled=self._dtype == torch.float16)
        # This makes its tensors, which a resumed run may need for an update before any step.
        self.scaler.scale(torch.zeros((), device=self._device))

        self.updates = 0  # including the skipped ones
        self.pending_steps = 0  # whose gradients have accumulated since the last update
        self.skipped = torch.zeros((), device=self._device)
        self.skipped_in_a_row = torch.zeros((), device=self._device)

    def set_modes(self) -> None:
        """Put the network in training mode, apart from the frozen layers, which keep their BatchNorm statistics."""
        self.network.train()
        for batch_norm in self.network.batch_norms():
            batch_norm.momentum = self._recipe.norm_momentum
            batch_norm.train(self._recipe.norm_momentum > 0)
        freeze = self._recipe.freeze
        for layer in range(freeze) if isinstance(freeze, int) else freeze:
            self.network.model[layer].eval().requires_grad_(False)

    def backward(self, batch: Batch, position: float) -> Tensor:
        """Add a batch's gradients to those that are pending, and return its loss terms."""
        statistics_before = self._statistics.clone()
        autocast = torch.autocast(self._device.type, self._dtype, enabled=self._dtype != torch.float32)
        with self._seeded_randomness(), autocast:
            terms = self._forward(batch.to(self._device), position / self.schedule.planned_epochs)
        total = terms.sum() * (self.schedule.batch if self.objective.times_batch else 1)
        self.scaler.scale(total).backward()
        # A forward pass that overflowed must not leave its mark on BatchNorm.
        self._statistics.copy_(torch.where(self._statistics.isfinite().all(), self._statistics, statistics_before))
        self.pending_steps += 1
        return terms.detach()

    @contextmanager
    def _seeded_randomness(self) -> Iterator[None]:
        """Seed torch's generator for one step. Its own state is the user's, and a resumed run could not restore it."""
        on_gpu = self._device.type == "cuda"
        with torch.random.fork_rng([self._device] if on_gpu else [], enabled=self._draws_random_numbers):
            if self._draws_random_numbers:
                generator = torch.cuda.default_generators[self._device.index] if on_gpu else torch.default_generator
                generator.manual_seed(hash((*self._seed, self.updates, self.pending_steps)))
            yield

    def unscale_gradients(self) -> None:
        """Divide the pending gradients by the loss scale. Call this once before each `update`."""
        self.scaler.unscale_(self.optimizer)

    @torch.no_grad()
    def update(self, position: float) -> None:
        """Clip the pending gradients and apply them, unless they are not finite. Then update the EMA."""
        gradients = [tensor.grad for tensor in self._parameters.values() if tensor.grad is not None]
        norm = nn.utils.get_total_norm(gradients)
        torch._foreach_mul_(gradients, (MAX_GRADIENT_NORM / (norm + 1e-6)).clamp(max=1))
        not_finite = (~norm.isfinite()).float()

        set_learning_rates(self.optimizer, self.schedule, position)
        # `scaler.step` would skip a bad update in fp16 only.
        if self.optimizer.defaults.get("fused"):
            self.optimizer.found_inf = not_finite  # type: ignore[attr-defined]
            self.optimizer.step()
        elif not not_finite:
            self.optimizer.step()
        self.optimizer.zero_grad()
        self.scaler.update()

        self.skipped += not_finite
        self.skipped_in_a_row.add_(1).mul_(not_finite)
        self.updates += 1
        self.pending_steps = 0
        self.ema.update(self.updates)

    def learning_rates(self, position: float) -> dict[str, float]:
        """Return the learning rates, under the names of results.csv."""
        set_learning_rates(self.optimizer, self.schedule, position)
        by_kind = {group["kind"]: group["lr"] for group in self.optimizer.param_groups}
        return {f"lr/pg{index}": by_kind[kind] for index, kind in enumerate(("kernel", "gain", "bias"))}

    def ema_weights(self) -> Weights:
        """Copy the EMA into weights that have no score yet. Tensors that the network does not use are unchanged."""
        return replace(self._weights, tensors=_to_arrays(self.ema.tensors) | self.network.unused_tensors, score=None)

    def state(self) -> dict[str, Array]:
        """Return everything that the next step depends on, apart from the EMA. docs/formats.md lists the names."""
        state = self._tensors_to_copy() | {"counts": torch.tensor([self.updates, self.pending_steps])}
        if scaler_state := self.scaler.state_dict():
            state["loss_scale"] = torch.tensor(scaler_state["scale"])
            state["growth_tracker"] = torch.tensor(scaler_state["_growth_tracker"], dtype=torch.int32)
        for name, parameter in self._parameters.items():
            if parameter.grad is not None:
                state[f"gradient/{name}"] = parameter.grad
            for part, value in self.optimizer.state[parameter].items():
                state[f"optimizer/{name}/{part}"] = value
        return _to_arrays(state)

    def restore(self, state: Mapping[str, Array]) -> None:
        """Take over a saved `state`, in a solver that was made from the saved EMA. The precision may have changed."""
        self.updates, self.pending_steps = state["counts"].tolist()
        for name, tensor in self._tensors_to_copy().items():
            tensor.copy_(torch.tensor(state[name]))

        saved_scale = float(state.get("loss_scale", 1.0))
        if "loss_scale" in state:
            saved = {"scale": saved_scale, "_growth_tracker": int(state["growth_tracker"])}
            self.scaler.load_state_dict(self.scaler.state_dict() | saved)
        rescaling = self.scaler.get_scale() / saved_scale  # pending gradients carry the scale that they were made with

        parts = sorted({key.rpartition("/")[2] for key in state if key.startswith("optimizer/")})
        for name, parameter in self._parameters.items():
            if (gradient := state.get(f"gradient/{name}")) is not None:
                parameter.grad = _laid_out_like(parameter, gradient).mul_(rescaling)
            for part in parts:
                if (value := state.get(f"optimizer/{name}/{part}")) is not None:
                    self.optimizer.state[parameter][part] = self._optimizer_tensor(value, parameter)

    def _tensors_to_copy(self) -> dict[str, Tensor]:
        """List the part of the state that is restored in place."""
        counters = {"skipped": self.skipped, "skipped_in_a_row": self.skipped_in_a_row}
        return counters | {f"live/{name}": tensor for name, tensor in self._live.items()}

    def _optimizer_tensor(self, value: Array, parameter: Tensor) -> Tensor:
        """Place a saved value for the optimiser. Only a fused one keeps its step counts on the device."""
        if value.ndim:
            return _laid_out_like(parameter, value)
        return torch.tensor(value, device=self._device if self.optimizer.defaults.get("fused") else "cpu")


class _NetworkWithObjective(nn.Module):
    """DistributedDataParallel must wrap the whole forward pass, whichever methods of the network an objective calls."""

    def __init__(self, network: Network, objective: Objective) -> None:
        super().__init__()
        self.network = network
        self._objective = objective

    def forward(self, batch: Batch, progress: float) -> Tensor:
        return self._objective(self.network, batch, progress)


def _join_batch_norm_statistics(network: Network) -> Tensor:
    """Make all of BatchNorm's statistics views of one tensor, which is cheap to copy and to check."""
    buffers = [buffer for batch_norm in network.batch_norms() for buffer in batch_norm.buffers()]
    joined = torch.cat(buffers)
    for buffer, part in zip(buffers, joined.split([len(buffer) for buffer in buffers]), strict=True):
        buffer.data = part
    return joined


def _laid_out_like(parameter: Tensor, value: Array) -> Tensor:
    """Copy an array to a parameter's device and memory layout, which fused updates need."""
    return torch.empty_like(parameter).copy_(torch.tensor(value))


def _to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).numpy()
        for name, tensor in tensors.items()
    }
