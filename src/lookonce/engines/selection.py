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
from lookonce.weights.exported import Exported, Model

# More lanes would hold more images in memory than a stream should.
_MAX_LANES = 8
_ENGINES_OF_FORMAT = {
    "onnx": ("openvino", "onnxruntime"),
    "openvino": ("openvino",),
    "torchscript": ("torch",),
    "ncnn": ("ncnn",),
}


def choose_engine(model: Model, options: InferenceOptions, images: int | None) -> EngineSettings:
    """Several images go fastest side by side, each on few threads; a single one gets all the threads."""
    able: tuple[str, ...] = ("openvino", "onnxruntime", "torch")
    if isinstance(model, Exported):
        able, cause = _ENGINES_OF_FORMAT[model.format], f"{model.path} is an export for {model.format}"
    elif model.plug_ins:
        able, cause = ("torch",), f"The block '{model.plug_ins[0]}' is a torch module"
    if options.engine not in ("auto", *able):
        raise UsageError(f"{cause}, so engine={options.engine} cannot run it. Leave it out.")
    able = able if options.engine == "auto" else (options.engine,)
    devices = parse_devices(options.device or (None if "torch" in able else "cpu"))
    if len(devices) > 1:
        raise UsageError(f"device={options.device} names several devices, which only train can use. Give one.")
    name = "torch" if devices != ["cpu"] and "torch" in able else able[0]
    if name == "openvino" and "onnxruntime" in able:
        name = default_cpu_engine()
    if name == "torch":
        require_torch(f"The torch engine (device={devices[0]})")
    elif devices != ["cpu"]:
        raise UsageError(
            f"engine={name} runs on the CPU only. Use weights and engine=torch for device={options.device}."
        )
    elif find_spec(name) is None:
        raise LookonceError(f"engine={name} is not installed. Run: pip install {name}")

    threads = options.threads or usable_cores()
    most = 1 if name == "torch" or model.batch > 1 else min(_MAX_LANES, images or _MAX_LANES)
    lanes = max(count for count in range(1, most + 1) if threads % count == 0)
    return EngineSettings(name, devices[0], options.requested_precision, threads, lanes)


def default_cpu_engine() -> str:
    return "openvino" if platform.machine().lower() in ("x86_64", "amd64") and find_spec("openvino") else "onnxruntime"


class Engines:
    """The engines of one model. A pickled or forked copy compiles its own."""

    def __init__(self, model: Model, make: Callable[[Any, EngineSettings], Engine] | None = None) -> None:
        self.model = model
        self._make = make or _compile
        self._compiled: dict[tuple[int, EngineSettings], Engine] = {}
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Engines, (self.model,)

    def get(self, settings: EngineSettings) -> Engine:
        process = os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            if (process, settings) not in self._compiled:
                self._compiled[process, settings] = self._make(self.model, settings)
            return self._compiled[process, settings]


def _compile(model: Model, settings: EngineSettings) -> Engine:
    from lookonce.engines.forking import never_free_in_children  # late, since it registers a hook

    if isinstance(model, Exported):
        return never_free_in_children(_of_export(model, settings))
    if settings.name == "torch":
        from lookonce.engines.gpu_engine import GpuEngine
        from lookonce.engines.torch_engine import TorchEngine

        return (GpuEngine if settings.device.startswith("cuda") else TorchEngine)(model, settings)
    if settings.name == "openvino":
        from lookonce.engines.openvino_engine import OpenVinoEngine

        return never_free_in_children(OpenVinoEngine.of_weights(model, settings))
    from lookonce.engines.onnxruntime_engine import OnnxRuntimeEngine

    return never_free_in_children(OnnxRuntimeEngine(model, settings))


def _of_export(model: Exported, settings: EngineSettings) -> Engine:
    from lookonce.engines.exported_engine import ExportedEngine, naming_file

    if model.architecture is None:
        return ExportedEngine(model, settings)
    from lookonce.engines.openvino_engine import OpenVinoEngine

    with naming_file(model):
        return OpenVinoEngine.of_export(model.path, model.architecture, settings)
