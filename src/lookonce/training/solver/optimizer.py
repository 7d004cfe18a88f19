"""The optimiser, and its rates as a run goes on."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, optim

from lookonce.training.recipe import Recipe
from lookonce.training.solver.schedule import Schedule


def make_optimizer(parameters: Mapping[str, Tensor], recipe: Recipe) -> optim.Optimizer:
    """Make the optimiser, with three groups: kernels, which alone decay; BatchNorm's gains; and biases."""
    members = defaultdict(list)
    for name, tensor in parameters.items():
        members["kernel" if tensor.ndim > 1 else "bias" if name.endswith("bias") else "gain"].append(tensor)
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


def set_learning_rates(optimizer: optim.Optimizer, schedule: Schedule, position: float) -> None:
    recipe, warmth, rate = schedule.recipe, schedule.warmth(position), schedule.rate(position)
    for group in optimizer.param_groups:
        start = recipe.warmup_bias_lr if group["kind"] == "bias" else 0.0
        group["lr"] = start + (rate - start) * warmth
        if group.get("momentum"):
            group["momentum"] = recipe.warmup_momentum + (recipe.momentum - recipe.warmup_momentum) * warmth
