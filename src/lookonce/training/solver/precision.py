"""The precision of the forward pass."""

import torch

from lookonce.backends.torch.hardware import has_bf16
from lookonce.options.train import TrainOptions


def training_precision(options: TrainOptions, device: torch.device) -> str:
    """Return the precision that was asked for, or else the fastest one that the device trains well in."""
    if options.requested_precision != "auto":
        return options.requested_precision
    if has_bf16(device):
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"
