"""What torch can do on a device."""

import re
import sys
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch

from lookonce.errors import LookonceError
from lookonce.support.threads import GlobalSetting

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
TORCH_THREADS = GlobalSetting(torch.get_num_threads, torch.set_num_threads)


def _tf32_setting() -> tuple[GlobalSetting[Any], Any]:
    """Return the setting of cuDNN's fp32 convolutions, and its value for true fp32.

    torch 2.9 added `fp32_precision`. Once a program has set that, reading the older flag is an error.
    """
    cudnn = torch.backends.cudnn
    owner, name, exact = (
        (cudnn.conv, "fp32_precision", "ieee") if hasattr(cudnn, "conv") else (cudnn, "allow_tf32", False)
    )
    return GlobalSetting(partial(getattr, owner, name), partial(setattr, owner, name)), exact


_TF32, _WITHOUT_TF32 = _tf32_setting()


def exact_fp32() -> AbstractContextManager[None]:
    """Keep CUDA's "fp32" convolutions from rounding their inputs to ten bits, for a block."""
    return _TF32.borrowed(_WITHOUT_TF32)


def open_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and device.index >= (count := torch.cuda.device_count()):
        raise LookonceError(
            f"There is no {name}: torch {torch.__version__} sees {count} GPUs. Use device=cpu, or torch for CUDA."
        )
    if device.type == "cuda" and (problem := cuda_problem(name)):
        raise LookonceError(f"torch {torch.__version__} cannot use {name}: {problem}. Use device=cpu.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise LookonceError("There is no mps device: it needs a Mac with Apple silicon. Use device=cpu.")
    return device


def cuda_problem(name: str) -> str | None:
    """Run one kernel on a GPU. If that fails, as with too old a driver or card, return the cause's first sentence."""
    try:
        torch.ones(1, device=name).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        return re.split(r"\.\s|\n", str(error))[0]
    return None


def suits_channels_last(device: torch.device) -> bool:
    """On MPS, BatchNorm's gradients are wrong in that layout. On Windows, its extra kernels slow CUDA threefold."""
    return device.type == "cpu" or (device.type == "cuda" and sys.platform != "win32")


def has_bf16(device: torch.device) -> bool:
    """Say whether the device has bf16 in hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
