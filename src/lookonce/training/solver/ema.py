"""The exponential moving average (EMA) of a network's tensors, which is what a run validates and saves."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

_CLASSIC_DECAY, _CLASSIC_RAMP_UPDATES = 0.9999, 2000


class EMA:
    """Follows some live tensors, starting from a copy of them.

    `share` is about how much of the run so far the average spans. None gives YOLOv8's fixed schedule.
    """

    def __init__(self, live: Mapping[str, Tensor], share: float | None) -> None:
        self.tensors = {name: tensor.clone() for name, tensor in live.items()}
        self._live = list(live.values())
        self._share = share

    @torch.no_grad()
    def update(self, updates: int) -> None:
        """Move towards the live tensors, after the optimiser's update number `updates`, counted from 1."""
        torch._foreach_lerp_(list(self.tensors.values()), self._live, 1 - self.decay(updates))

    def decay(self, updates: int) -> float:
        if self._share is None:
            return _CLASSIC_DECAY * (1 - math.exp(-updates / _CLASSIC_RAMP_UPDATES))
        # Weighting each update by a power of its number spans the same share of a run of any length.
        return (1 - 1 / updates) ** (1 / self._share)
