"""The optimiser, and its rates as a run goes on."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, optim

from lookonce.architecture.rows import Architecture
from lookonce.training.recipe import Recipe
from lookonce.training.schedule import Schedule

_CLASS_BRANCHES = ("cv3", "conv", "linear")


def make_optimizer(parameters: Mapping[str, Tensor], architecture: Architecture, recipe: Recipe) -> optim.Optimizer:
    """Groups by kind (kernels, which alone decay; BatchNorm's gains; biases), and apart for the class branch."""
    members = defaultdict(list)
    for name, tensor in parameters.items():
        kind = "kernel" if tensor.ndim > 1 else "bias" if name.endswith("bias") else "gain"
        members[kind, name.startswith(tuple(f"{architecture.head_name}.{part}." for part in _CLASS_BRANCHES))].append(
            tensor
        )
    groups = [
        {
            "params": tensors,
            "kind": kind,
            "multiple": recipe.head_rate if in_head else 1.0,
            "weight_decay": recipe.weight_decay if kind == "kernel" else 0.0,
        }
        for (kind, in_head), tensors in members.items()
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


def set_rates(optimizer: optim.Optimizer, schedule: Schedule, position: float) -> None:
    recipe, warmth, rate = schedule.recipe, schedule.warmth(position), schedule.rate(position)
    for group in optimizer.param_groups:
        start = recipe.warmup_bias_lr if group["kind"] == "bias" else 0.0
        group["lr"] = start + (rate * group["multiple"] - start) * warmth
        if group.get("momentum"):
            group["momentum"] = recipe.warmup_momentum + (recipe.momentum - recipe.warmup_momentum) * warmth
