"""Which devices there are, found without importing torch unless there is a GPU."""

import ctypes
import platform
import re
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from lookonce.errors import LookonceError, UsageError
from lookonce.support.console import warn


def require_torch(purpose: str) -> None:
    if find_spec("torch") is None:
        remedy = "Install lookonce with its 'train' extra, or run: pip install 'torch>=2.6'"
        if sys.platform == "darwin" and platform.machine() == "x86_64":
            remedy = "PyPI has none from 2.6 on for Intel Macs. Run: conda install -c conda-forge 'pytorch>=2.6'"
        raise LookonceError(f"{purpose} needs PyTorch, which is not installed. {remedy}")


def parse_devices(written: str | None) -> list[str]:
    """Turn `0,1`, `cuda`, `cpu` and the like into torch's names. With nothing written, choose the best device."""
    if not written:
        return ["cuda:0" if cuda_is_usable() else "cpu"]
    devices = []
    for part in written.lower().strip("[]() ").replace(",", " ").split():
        if part in ("cpu", "mps"):
            devices.append(part)
        elif match := re.fullmatch(r"cuda|(?:cuda:)?(\d+)", part):
            devices.append(f"cuda:{match[1] or 0}")
        else:
            raise UsageError(f"device={written} is not valid: give cpu, mps, cuda, or a GPU's number such as 0.")
    return devices or parse_devices(None)


@cache
def cuda_is_usable() -> bool:
    """Say whether torch can run on a GPU. If there is one that it cannot use, say why, once."""
    if not _has_gpu_and_torch_for_it():
        return False
    from lookonce.backends.torch.hardware import cuda_problem

    if problem := cuda_problem("cuda:0"):
        warn(f"Running on the CPU, since torch cannot use the GPU: {problem}.")
    return problem is None


def _has_gpu_and_torch_for_it() -> bool:
    torch = find_spec("torch")
    if torch is None or torch.origin is None or not any(Path(torch.origin).with_name("lib").glob("*torch_cuda.*")):
        return False
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0
