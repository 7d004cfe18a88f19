"""The optimiser, and its learning rates as a run goes on."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, optim

from lookonce.training.recipe import Recipe
from lookonce.training.schedule import Schedule


def make_optimizer(parameters: Mapping[str, Tensor], recipe: Recipe) -> optim.Optimizer:
    """Make the optimiser, with three groups: kernels, which alone decay; BatchNorm's gains; and biases."""
    members = defaultdict(list)
    for name, tensor in parameters.items():
        members[_kind(name, tensor)].append(tensor)
    groups = [
        {"params": tensors, "kind": kind, "weight_decay": recipe.weight_decay if kind == "kernel" else 0.0}
        for kind, tensors in members.items()
    ]
    fused = not next(iter(parameters.values())).is_mps
    if recipe.optimizer == "RMSProp":
        return optim.RMSprop(groups, recipe.lr0, momentum=recipe.momentum)
    if recipe.optimizer != "SGD":
        fusing = {"fused": fused} if recipe.optimizer in ("Adam", "AdamW") else {}
        return getattr(optim, recipe.optimizer)(groups, recipe.lr0, betas=(recipe.momentum, 0.999), **fusing)
    sgd = optim.SGD(groups, recipe.lr0, momentum=recipe.momentum, nesterov=recipe.momentum > 0, fused=fused)
    for tensor in parameters.values():  # a skipped first step would leave these uninitialised
        sgd.state[tensor]["momentum_buffer"] = torch.zeros_like(tensor)
    return sgd


def _kind(name: str, parameter: Tensor) -> str:
    if parameter.ndim > 1:
        return "kernel"
    return "bias" if name.endswith("bias") else "gain"


def set_learning_rates(optimizer: optim.Optimizer, schedule: Schedule, position: float) -> None:
    """Set each group's learning rate and momentum for a position in the schedule."""
    recipe = schedule.recipe
    warmed_up = schedule.warmup_share(position)
    learning_rate = schedule.learning_rate(position)
    for group in optimizer.param_groups:
        start = recipe.warmup_bias_lr if group["kind"] == "bias" else 0.0
        group["lr"] = start + (learning_rate - start) * warmed_up
        if group.get("momentum"):
            group["momentum"] = recipe.warmup_momentum + (recipe.momentum - recipe.warmup_momentum) * warmed_up
