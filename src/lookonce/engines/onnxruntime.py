"""ONNX Runtime, the default engine on CPUs other than x86."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.backends.onnx.writer import onnx_bytes
from lookonce.checkpoints.weights import Weights
from lookonce.engines.engine import EngineSettings, Runtime, channels_first
from lookonce.engines.sparse import SparseHead
from lookonce.errors import UsageError
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.support.threads import environment_variable

_TELEMETRY_SWITCH = environment_variable("ORT_DISABLE_TELEMETRY")
_INPUT_TYPES = {"tensor(uint8)": np.uint8, "tensor(float16)": np.float16}


class OnnxRuntimeEngine:
    precision = "fp32"

    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        self._head = SparseHead.of_weights(weights)
        self._run = open_runtime(onnx_bytes(weights.graph, weights.tensors, self._head.dense_outputs), settings)

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        return self._head.candidates(images, lambda image: nullcontext(self._run(channels_first(image))), conf)


compile_weights = OnnxRuntimeEngine


def open_runtime(file: Path | bytes, settings: EngineSettings) -> Runtime:
    session = open_session(file if isinstance(file, bytes) else str(file), settings)
    [entry], streams = session.get_inputs(), threading.Semaphore(settings.streams)
    dtype = _INPUT_TYPES.get(entry.type, np.float32)

    def run(images: Array) -> list[Array]:
        with streams:
            return session.run(None, {entry.name: images.astype(dtype, copy=False)})

    return run


def open_session(model: bytes | str, settings: EngineSettings) -> Any:
    if settings.precision not in ("auto", "fp32"):
        raise UsageError(f"engine=onnxruntime runs in fp32 only. Leave out precision={settings.precision}.")
    with _TELEMETRY_SWITCH.borrowed("1"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The streams share one pool, and each caller works too.
        options.intra_op_num_threads = settings.threads - settings.streams + 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
