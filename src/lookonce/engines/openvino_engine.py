"""The default engine on x86."""

from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

from lookonce.engines.base import EngineSettings
from lookonce.errors import UsageError
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.graph.openvino_graph import build_model
from lookonce.graph.openvino_import import openvino
from lookonce.weights.weights import Weights


class OpenVinoEngine:
    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        core = openvino.Core()
        offered = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        self.precision: str = settings.precision
        if settings.precision == "auto":
            self.precision = "bf16" if "BF16" in offered else "fp32"
        elif settings.precision.upper() not in offered:
            raise UsageError(f"This CPU has no {settings.precision}. Use precision=auto or precision=fp32.")
        compiled = core.compile_model(
            build_model(weights.architecture, weights.tensors),
            "CPU",
            {
                "INFERENCE_PRECISION_HINT": self.precision.replace("fp", "f"),
                "INFERENCE_NUM_THREADS": settings.threads,
                "NUM_STREAMS": settings.lanes,
                "ENABLE_HYPER_THREADING": settings.lanes > 1,
                "ENABLE_CPU_PINNING": False,  # two processes would pin themselves to the same cores
            },
        )
        self._decoder = weights.decoder
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(settings.lanes):
            self._idle.put(compiled.create_infer_request())

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        request = self._idle.get()
        try:
            return [self._run_one(request, image, threshold) for image in images]
        finally:
            self._idle.put(request)

    def _run_one(self, request: Any, image: Array, threshold: float) -> Candidates:
        outputs = request.infer(image[None], share_inputs=True, share_outputs=True)
        return self._decoder.from_levels(outputs.to_tuple(), threshold)
