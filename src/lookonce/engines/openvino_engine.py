"""The default engine on x86."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from lookonce.architecture.outputs import dense_name
from lookonce.architecture.plan import unroll
from lookonce.architecture.rows import Architecture
from lookonce.architecture.steps import Step
from lookonce.engines.base import EngineSettings, planes_of
from lookonce.engines.sparse_head import SparseHead
from lookonce.errors import UsageError
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.graph.openvino_graph import build_model
from lookonce.graph.openvino_import import openvino
from lookonce.weights.weights import Weights


def offered_precisions() -> list[str]:
    offered = openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [precision for precision in ("bf16", "fp32", "fp16") if precision.upper() in offered]


def precision_for(settings: EngineSettings) -> str:
    offered = offered_precisions()
    if settings.precision not in ("auto", *offered):
        raise UsageError(f"This CPU has no {settings.precision}. Use precision=auto or precision=fp32.")
    return offered[0] if settings.precision == "auto" else settings.precision


def read_graph(graph: Path | bytes) -> Any:
    """Bytes are an ONNX model. A file is not mapped, since exporting again may replace it."""
    core = openvino.Core()
    core.set_property({"ENABLE_MMAP": False})
    return core.read_model(graph)


class Requests:
    """A compiled model, with a request for each lane."""

    def __init__(self, model: Any, settings: EngineSettings, precision: str) -> None:
        compiled = openvino.Core().compile_model(
            model,
            "CPU",
            {
                "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
                "INFERENCE_NUM_THREADS": settings.threads,
                "NUM_STREAMS": settings.lanes,
                "ENABLE_HYPER_THREADING": settings.lanes > 1,
                "ENABLE_CPU_PINNING": False,  # two processes would pin themselves to the same cores
            },
        )
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(settings.lanes):
            self._idle.put(compiled.create_infer_request())

    @contextmanager
    def outputs(self, planes: Array) -> Iterator[list[Array]]:
        """In the request's own memory, which is another image's once this is left. bf16 comes as its bits."""
        request = self._idle.get()
        try:
            request.set_input_tensor(openvino.Tensor(planes, shared_memory=True))
            request.infer(share_outputs=True)
            yield [
                tensor.data.view(np.uint16) if tensor.element_type == openvino.Type.bf16 else tensor.data
                for tensor in request.output_tensors
            ]
        finally:
            self._idle.put(request)


class OpenVinoEngine:
    def __init__(self, model: Any, head: SparseHead, settings: EngineSettings) -> None:
        """`model` takes 1 × 3 × height × width RGB bytes, and gives `Plan.dense_outputs`."""
        self.precision, self._head = precision_for(settings), head
        if self.precision == "bf16":  # converting all of them takes a sixth of the time, and few are read
            ends = openvino.preprocess.PrePostProcessor(model)
            for index in range(len(model.outputs)):
                ends.output(index).tensor().set_element_type(openvino.Type.bf16)
            model = ends.build()
        self._requests = Requests(model, settings, self.precision)

    @staticmethod
    def of_weights(weights: Weights, settings: EngineSettings) -> "OpenVinoEngine":
        model = build_model(weights.architecture, weights.plan, weights.tensors, weights.plan.dense_outputs)
        return OpenVinoEngine(model, SparseHead.of_weights(weights), settings)

    @staticmethod
    def of_export(path: Path, architecture: Architecture, settings: EngineSettings) -> "OpenVinoEngine":
        """Of our own export: its graph up to the dense outputs, for any shape, and the kernels of the rest."""
        whole, plan = read_graph(path), unroll(architecture)
        nodes = whole.get_ordered_ops()
        values = {name: output for node in nodes for output in node.outputs() for name in output.names}

        def constant(name: str) -> Array:
            node = values[name].node
            return (node.input_value(0).node if node.inputs() else node).data  # in 16 bits, a conversion comes first

        def folded(step: Step) -> tuple[Array, Array]:
            return constant(f"{step.name}.kernel"), constant(f"{step.name}.bias")

        if settings.precision == "auto" and any(node.get_type_name() == "FakeQuantize" for node in nodes):
            settings = replace(settings, precision="fp32")  # between 8-bit layers, bf16 only adds conversions
        head = SparseHead(architecture, plan, folded)
        distinct = list(dict.fromkeys(plan.dense_outputs))  # two heads may read the same features
        outputs = [values[dense_name(distinct.index(step))] for step in plan.dense_outputs]
        model = openvino.Model(outputs, whole.get_parameters())
        model.reshape([1, 3, *[plan.largest_stride] * 2])  # straight to any shape, some nodes keep the old batch
        model.reshape([1, 3, -1, -1])
        ends = openvino.preprocess.PrePostProcessor(model)
        ends.input().tensor().set_element_type(openvino.Type.u8)
        ends.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
        return OpenVinoEngine(ends.build(), head, settings)

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        return [self._run_one(image, threshold) for image in images]

    def _run_one(self, image: Array, threshold: float) -> Candidates:
        with self._requests.outputs(planes_of(image)) as outputs:
            return self._head.candidates(outputs, threshold)
