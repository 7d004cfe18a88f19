"""`checks`: what is installed, what this machine offers, and what is wrong."""

import os
import platform
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import cv2

from lookonce.engines.devices import cuda_is_usable
from lookonce.engines.registry import ENGINES
from lookonce.media.windows import RESTORE_IMSHOW, has_display
from lookonce.support.console import LOGGER, format_table, print_result
from lookonce.support.files import cache_folder
from lookonce.support.threads import usable_cores

_PACKAGES = ("lookonce", "numpy", "opencv-python-headless", "opencv-python", "pillow", "onnx", "av")
_CPU_FEATURES = "AVX2 FMA3 AVX512F AVX512VNNI AVX512BF16 AVX512FP16 ASIMD ASIMDDP ASIMDHP SVE".split()
_LEAST_FREE_BYTES = 1 << 30


def checks(verbose: bool = True, device: object = None) -> list[str]:
    """Print the versions, the CPU's features, the engines, and what is wrong, with each remedy.

    Args:
        verbose: Print all of that, and not only what is wrong.
        device: Accepted as in ultralytics, without effect.

    Returns:
        What is wrong, one sentence or two each.

    Example:
        >>> lookonce.checks()
    """
    problems = _problems()
    if verbose:
        system = f"{platform.system()} {platform.release()}, {platform.machine()}"
        rows = [
            ("packages", ", ".join(f"{name} {version}" for name in _PACKAGES if (version := _version(name)))),
            ("CPU", f"{_cpu_name()}, {usable_cores()} usable cores, with {_cpu_features()}"),
            ("GPU", "CUDA is usable" if cuda_is_usable() else "no CUDA"),
            *((f"engine={name}", _engine_state(name)) for name in ENGINES),
            ("cache", str(cache_folder())),
        ]
        print_result(format_table(("Python", f"{platform.python_version()} on {system}"), rows, left=2) + "\n")
    if verbose or problems:
        print_result("\n".join(f"- {problem}" for problem in problems) or "Nothing is wrong.")
    return problems


def check_imshow(warn: bool = False) -> bool:
    """Say whether a script's own `cv2.imshow` would work. With `warn`, log what to do if not."""
    works = bool(cv2.currentUIFramework()) and has_display()
    if warn and not works:
        LOGGER.warning(f"cv2.imshow needs a display, and OpenCV with its GUI: {RESTORE_IMSHOW}")
    return works


def _version(package: str) -> str | None:
    from importlib import metadata  # late, since it is slow to import

    return next((found.version for found in metadata.distributions(name=package)), None)


def _cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _cpu_features() -> str:
    found = import_module("numpy._core._multiarray_umath").__cpu_features__
    return " ".join(name for name in _CPU_FEATURES if found.get(name)) or "no vector extensions"


def _engine_state(name: str) -> str:
    if not (version := _version(ENGINES[name].package)):
        return "not installed"
    return f"{version}, in {' or '.join(ENGINES[name].load().offered_precisions())}" if name == "openvino" else version


def _problems() -> list[str]:
    problems = []
    if not any(find_spec(entry.package) for entry in ENGINES.values() if "weights" in entry.runs):
        problems.append("No engine is installed, so nothing can predict. Run: pip install onnxruntime")
    if find_spec("torch") is None:
        problems.append("train and optimize need PyTorch. Run: pip install torch")
    elif shutil.which("nvidia-smi") and not cuda_is_usable():
        problems.append("An NVIDIA driver is here, but torch cannot use a GPU. Install a CUDA build from pytorch.org.")
    if not cv2.currentUIFramework() and (has_display() or _version("opencv-python")):
        cause = (
            "opencv-python-headless has replaced opencv-python" if _version("opencv-python") else "OpenCV is headless"
        )
        problems.append(f"{cause}, so show works and your own cv2.imshow does not. To have it, run: {RESTORE_IMSHOW}")
    if find_spec("av") is None:
        problems.append("Streams and H.264 output need PyAV. Run: pip install av")
    cache = cache_folder().absolute()
    nearest = next(folder for folder in (cache, *cache.parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        problems.append(f"Downloads cannot be written to {cache}. Set LOOKONCE_CACHE to a writable folder.")
    if (free := shutil.disk_usage(Path.cwd()).free) < _LEAST_FREE_BYTES:
        problems.append(f"The current folder has only {free >> 20} MiB free for runs. Free some, or give project=.")
    return problems
