"""One batch of training data."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lookonce.training.losses.targets import Targets


@dataclass(frozen=True)
class Batch:
    pixels: Tensor  # batch × height × width × 3 RGB bytes
    targets: Targets

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.pixels.to(device, non_blocking=device.type == "cuda"), self.targets.to(device))
