"""The default engine on CPUs other than x86."""

import threading
from collections.abc import Sequence
from typing import Any

from lookonce.engines.base import EngineSettings, planes_of
from lookonce.engines.sparse_head import SparseHead
from lookonce.errors import UsageError
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.graph.onnx_graph import write_graph
from lookonce.support.threads import environment_variable
from lookonce.weights.weights import Weights

_TELEMETRY_SWITCH = environment_variable("ORT_DISABLE_TELEMETRY")


def open_session(graph: bytes | str, settings: EngineSettings) -> Any:
    if settings.precision not in ("auto", "fp32"):
        raise UsageError(f"engine=onnxruntime runs in fp32 only. Leave out precision={settings.precision}.")
    with _TELEMETRY_SWITCH.borrowed("1"):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The lanes share one pool, and each caller works too.
        options.intra_op_num_threads = settings.threads - settings.lanes + 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class OnnxRuntimeEngine:
    precision = "fp32"

    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        plan = weights.plan
        self._session = open_session(
            write_graph(weights.architecture, plan, weights.tensors, plan.dense_outputs), settings
        )
        self._head, self._lanes = SparseHead.of_weights(weights), threading.Semaphore(settings.lanes)

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        with self._lanes:
            return [
                self._head.candidates(self._session.run(None, {"pixels": planes_of(image)}), threshold)
                for image in images
            ]
