"""What torch can do on a device."""

import torch

from lookonce.errors import LookonceError
from lookonce.support.threads import GlobalSetting

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
TORCH_THREADS = GlobalSetting(torch.get_num_threads, torch.set_num_threads)
# On CUDA, torch's "fp32" convolutions otherwise round their inputs to ten bits.
ALLOW_TF32 = GlobalSetting(
    lambda: torch.backends.cudnn.allow_tf32, lambda allowed: setattr(torch.backends.cudnn, "allow_tf32", allowed)
)


def open_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and device.index >= (count := torch.cuda.device_count()):
        raise LookonceError(
            f"There is no {name}: torch {torch.__version__} sees {count} GPUs. Use device=cpu, or torch for CUDA."
        )
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise LookonceError("There is no mps device: it needs a Mac with Apple silicon. Use device=cpu.")
    return device


def has_bf16(device: torch.device) -> bool:
    """Say whether the device has bf16 in hardware. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
