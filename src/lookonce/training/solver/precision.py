"""The precision of the forward pass."""

import torch

from lookonce.backends.torch.hardware import has_bf16
from lookonce.errors import UsageError
from lookonce.options.train import TrainOptions


def trains_in_fp16(device: torch.device) -> bool:
    """Say whether the device is fit for fp16. On a CPU, torch is slower in it than in fp32, and may crash."""
    return device.type != "cpu"


def training_precision(options: TrainOptions, device: torch.device) -> str:
    """Return the precision that was asked for, or else the fastest one that the device trains well in."""
    if options.requested_precision == "fp16" and not trains_in_fp16(device):
        raise UsageError("Training in precision=fp16 needs a GPU. On a CPU, use precision=auto or precision=fp32.")
    if options.requested_precision != "auto":
        return options.requested_precision
    if has_bf16(device):
        return "bf16"
    return "fp16" if device.type == "cuda" else "fp32"
