"""Choosing an engine, and compiling it late, once for each process."""

import os
import platform
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from lookonce.engines.base import Engine, EngineSettings
from lookonce.engines.devices import parse_devices, require_torch
from lookonce.errors import LookonceError, UsageError
from lookonce.options.modes import InferenceOptions
from lookonce.support.threads import usable_cores
from lookonce.weights.weights import Weights

# More lanes would hold more images in memory than a stream should.
_MAX_LANES = 8


def choose_engine(weights: Weights, options: InferenceOptions, images: int | None) -> EngineSettings:
    """Several images go fastest side by side, each on few threads; a single one gets all the threads."""
    name = options.engine
    if blocks := weights.architecture.plug_ins:
        if name not in ("auto", "torch"):
            raise UsageError(
                f"The block '{blocks[0]}' is a torch module, so engine={name} cannot run it. Leave it out."
            )
        name = "torch"
    devices = ["cpu"] if name in ("openvino", "onnxruntime") and not options.device else parse_devices(options.device)
    if len(devices) > 1:
        raise UsageError(f"device={options.device} names several devices, which only train can use. Give one.")
    if name == "auto":
        on_x86 = platform.machine().lower() in ("x86_64", "amd64")
        name = "torch" if devices != ["cpu"] else "openvino" if on_x86 and find_spec("openvino") else "onnxruntime"
    if name == "torch":
        require_torch(f"The torch engine (device={devices[0]})")
    elif devices != ["cpu"]:
        raise UsageError(f"engine={name} runs on the CPU only. Use engine=torch for device={options.device}.")
    elif find_spec(name) is None:
        raise LookonceError(f"engine={name} is not installed. Run: pip install {name}")

    threads = options.threads or usable_cores()
    most = 1 if name == "torch" else min(_MAX_LANES, images or _MAX_LANES)
    lanes = max(count for count in range(1, most + 1) if threads % count == 0)
    return EngineSettings(name, devices[0], options.requested_precision, threads, lanes)


class Engines:
    """The engines of one set of weights. A pickled or forked copy compiles its own."""

    def __init__(self, weights: Weights, make: Callable[[Weights, EngineSettings], Engine] | None = None) -> None:
        self.weights = weights
        self._make = make or _compile
        self._compiled: dict[tuple[int, EngineSettings], Engine] = {}
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Engines, (self.weights,)

    def get(self, settings: EngineSettings) -> Engine:
        process = os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            if (process, settings) not in self._compiled:
                self._compiled[process, settings] = self._make(self.weights, settings)
            return self._compiled[process, settings]


def _compile(weights: Weights, settings: EngineSettings) -> Engine:
    from lookonce.engines.forking import never_free_in_children  # late, since it registers a hook

    if settings.name == "torch":
        from lookonce.engines.torch_engine import TorchEngine

        return TorchEngine(weights, settings)
    if settings.name == "openvino":
        from lookonce.engines.openvino_engine import OpenVinoEngine

        return never_free_in_children(OpenVinoEngine.of_weights(weights, settings))
    from lookonce.engines.onnxruntime_engine import OnnxRuntimeEngine

    return never_free_in_children(OnnxRuntimeEngine(weights, settings))
