"""Choosing an engine, and compiling it late, once for each process."""

import os
import threading
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

from lookonce.checkpoints.exported import Exported, Model
from lookonce.engines.devices import parse_devices, require_torch
from lookonce.engines.engine import Engine, EngineSettings, Runtime
from lookonce.engines.registry import ENGINES, EngineEntry
from lookonce.errors import LookonceError, UsageError, did_you_mean
from lookonce.options.modes import InferenceOptions
from lookonce.support.threads import usable_cores

_MAX_STREAMS = 8  # more would hold too many images in memory


def choose_engine(model: Model, options: InferenceOptions, images: int | None) -> EngineSettings:
    """Settle what runs `model`, for so many images, or for an unknown number.

    Several images go fastest side by side, each on few threads. A single one gets all the threads.
    """
    able = _able_engines(model, options.engine.lower())
    may_use_gpu = any(entry.uses_gpus for entry in able)
    devices = parse_devices(options.device or (None if may_use_gpu else "cpu"))
    if len(devices) > 1:
        raise UsageError(f"device={options.device} names several devices, which only train can use. Give one.")
    [device] = devices
    if device != "cpu" and not may_use_gpu:
        raise UsageError(
            f"engine={_best(able).name} runs on the CPU only. Use weights and engine=torch for device={options.device}."
        )
    entry = _best([entry for entry in able if entry.uses_gpus or device == "cpu"])
    _require_installed(entry, device)

    threads = options.threads or usable_cores()
    most = 1 if entry.batches or model.batch > 1 else min(_MAX_STREAMS, images or _MAX_STREAMS)
    streams = max(count for count in range(1, most + 1) if threads % count == 0)
    one_to_one = model.is_nms_free(options.nms)
    return EngineSettings(entry.name, device, options.requested_precision, threads, streams, one_to_one)


def open_onnx_on_cpu(model: bytes, threads: int) -> Runtime:
    """Run an ONNX model in fp32, on this machine's default engine."""
    entry = _best([entry for entry in ENGINES.values() if "onnx" in entry.runs])
    return entry.load().open_runtime(model, EngineSettings(entry.name, "cpu", "fp32", threads, 1))


def _able_engines(model: Model, requested: str) -> list[EngineEntry]:
    if requested not in ("auto", *ENGINES):
        hint = did_you_mean(requested, ENGINES)
        raise UsageError(f"engine={requested} is not valid: it must be one of auto, {', '.join(ENGINES)}.{hint}")
    if isinstance(model, Exported):
        kind, cause = model.format, f"{model.path} is an export for {model.format}"
    elif model.custom_blocks:
        kind, cause = "custom blocks", f"The block '{model.custom_blocks[0]}' is a torch module"
    else:
        kind, cause = "weights", "The model is not an export"
    able = [entry for entry in ENGINES.values() if kind in entry.runs and requested in ("auto", entry.name)]
    if not able:
        raise UsageError(f"{cause}, so engine={requested} cannot run it. Leave it out.")
    return able


def _best(entries: Sequence[EngineEntry]) -> EngineEntry:
    """Take the first entry that is installed and suits this machine, or else the first."""
    return next((entry for entry in entries if entry.is_preferred and find_spec(entry.package)), entries[0])


def _require_installed(entry: EngineEntry, device: str) -> None:
    if entry.name == "torch":
        require_torch(f"The torch engine (device={device})")
    elif find_spec(entry.package) is None:
        raise LookonceError(f"engine={entry.name} is not installed. Run: pip install {entry.package}")


class Engines:
    """The compiled engines of one model. A pickled or forked copy compiles its own."""

    def __init__(self, model: Model, compile_engine: Callable[[Any, EngineSettings], Engine] | None = None) -> None:
        """`compile_engine` replaces the registry's engines. It is given weights with one set of branches."""
        self.model = model
        self._compile = compile_engine or _compile
        self._compiled: dict[tuple[int, EngineSettings], Engine] = {}
        self._locks: dict[int, threading.Lock] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Engines, (self.model,)

    def get(self, settings: EngineSettings) -> Engine:
        process = os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            if (process, settings) not in self._compiled:
                model = self.model
                if not isinstance(model, Exported):
                    model = model.for_inference(one_to_one=settings.one_to_one)
                self._compiled[process, settings] = self._compile(model, settings)
            return self._compiled[process, settings]


def _compile(model: Model, settings: EngineSettings) -> Engine:
    from lookonce.engines.forking import never_free_in_children  # late, since it registers a hook

    module = ENGINES[settings.name].load()
    if not isinstance(model, Exported):
        return never_free_in_children(module.compile_weights(model, settings))
    from lookonce.engines.exported import ExportedEngine, naming_file

    with naming_file(model, settings.name):
        if model.graph and hasattr(module, "compile_export"):
            return never_free_in_children(module.compile_export(model, settings))
        return never_free_in_children(ExportedEngine(model, module.open_runtime, settings))
