"""OpenVINO, the default engine on x86."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import numpy as np

from lookonce.backends.openvino.library import cpu_core, openvino
from lookonce.backends.openvino.model import build_model
from lookonce.checkpoints.exported import Exported, dense_output_name
from lookonce.checkpoints.weights import Weights
from lookonce.engines.engine import EngineSettings, Runtime, channels_first
from lookonce.engines.sparse import SparseHead
from lookonce.errors import UsageError
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array, Shape
from lookonce.network.nodes import Node


def offered_precisions() -> list[str]:
    offered = cpu_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return [precision for precision in ("bf16", "fp32", "fp16") if precision.upper() in offered]


def precision_for(settings: EngineSettings) -> str:
    offered = offered_precisions()
    if settings.precision not in ("auto", *offered):
        raise UsageError(f"This CPU has no {settings.precision}. Use precision=auto or precision=fp32.")
    return offered[0] if settings.precision == "auto" else settings.precision


def read_model(file: Path | bytes) -> Any:
    """Read a file, or an ONNX model's bytes. A file is not mapped, since exporting again may replace it."""
    core = openvino.Core()
    core.set_property({"ENABLE_MMAP": False})
    return core.read_model(file)


class Requests:
    """A compiled model, with a request for each inference stream."""

    def __init__(self, model: Any, settings: EngineSettings, precision: str) -> None:
        compiled = cpu_core().compile_model(
            model,
            "CPU",
            {
                "INFERENCE_PRECISION_HINT": precision.replace("fp", "f"),
                "INFERENCE_NUM_THREADS": settings.threads,
                "NUM_STREAMS": settings.streams,
                "ENABLE_HYPER_THREADING": settings.streams > 1,
                "ENABLE_CPU_PINNING": False,  # two processes would pin themselves to the same cores
            },
        )
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(settings.streams):
            self._idle.put(compiled.create_infer_request())

    @contextmanager
    def outputs(self, images: Array) -> Iterator[list[Array]]:
        """Run the model, and lend its outputs, whose memory the next image reuses. bf16 comes as its bits."""
        request = self._idle.get()
        try:
            request.set_input_tensor(openvino.Tensor(images, shared_memory=True))
            request.infer(share_outputs=True)
            yield [
                tensor.data.view(np.uint16) if tensor.element_type == openvino.Type.bf16 else tensor.data
                for tensor in request.output_tensors
            ]
        finally:
            self._idle.put(request)


class OpenVinoEngine:
    def __init__(
        self, model: Any, head: SparseHead, settings: EngineSettings, usual_shapes: Sequence[Shape] = ()
    ) -> None:
        """`model` takes 1 × 3 × height × width RGB bytes, and gives the head's `dense_outputs`.

        Each of `usual_shapes` gets a compiled model of its own, which saves a small network a sixth of its time.
        """
        self.precision, self._head = precision_for(settings), head
        if self.precision == "bf16":  # converting all of them takes a sixth of the time, and few are read
            ends = openvino.preprocess.PrePostProcessor(model)
            for index in range(len(model.outputs)):
                ends.output(index).tensor().set_element_type(openvino.Type.bf16)
            model = ends.build()
        self._model, self._settings, self._usual_shapes = model, settings, usual_shapes
        self._compiled: dict[Shape | None, Requests] = {}
        self._lock = threading.Lock()
        self._requests(next(iter(usual_shapes), None))
        if not usual_shapes:  # nothing more will be compiled, and the model holds a copy of every kernel
            del self._model

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        return self._head.candidates(images, self._run_dense, conf)

    def _run_dense(self, image: Array) -> AbstractContextManager[list[Array]]:
        shape = image.shape[:2] if image.shape[:2] in self._usual_shapes else None
        return self._requests(shape).outputs(channels_first(image))

    def _requests(self, shape: Shape | None) -> Requests:
        """Return the model that is compiled for this shape, or with None for any."""
        with self._lock:
            if shape not in self._compiled:
                model = self._model
                if shape:
                    model = model.clone()
                    model.reshape([1, 3, *shape])
                self._compiled[shape] = Requests(model, self._settings, self.precision)
            return self._compiled[shape]


def compile_weights(weights: Weights, settings: EngineSettings) -> OpenVinoEngine:
    head = SparseHead.of_weights(weights)
    return OpenVinoEngine(build_model(weights.graph, weights.tensors, head.dense_outputs), head, settings)


def compile_export(exported: Exported, settings: EngineSettings) -> OpenVinoEngine:
    """Take our own export apart: its dense part is compiled for any shape, and its other kernels run sparsely."""
    assert exported.graph is not None
    whole = read_model(exported.path)
    operations = whole.get_ordered_ops()
    values = {name: output for operation in operations for output in operation.outputs() for name in output.names}

    def constant(name: str) -> Array:
        operation = values[name].node
        is_converted = bool(operation.inputs())  # from 16 bits
        return (operation.input_value(0).node if is_converted else operation).data

    def kernel_and_bias(node: Node) -> tuple[Array, Array]:
        return constant(f"{node.name}.kernel"), constant(f"{node.name}.bias")

    if settings.precision == "auto" and any(operation.get_type_name() == "FakeQuantize" for operation in operations):
        settings = replace(settings, precision="fp32")  # between 8-bit layers, bf16 only adds conversions
    head = SparseHead(exported.graph, kernel_and_bias)
    outputs = [values[dense_output_name(index)] for index in range(len(head.dense_outputs))]
    model = openvino.Model(outputs, whole.get_parameters())
    model.reshape([1, 3, *[exported.largest_stride] * 2])  # straight to any shape, some nodes keep the old batch
    model.reshape([1, 3, -1, -1])
    ends = openvino.preprocess.PrePostProcessor(model)
    ends.input().tensor().set_element_type(openvino.Type.u8)
    ends.input().preprocess().convert_element_type(openvino.Type.f32).scale(255.0)
    return OpenVinoEngine(ends.build(), head, settings, exported.usual_shapes)


def open_runtime(file: Path | bytes, settings: EngineSettings) -> Runtime:
    model = read_model(file)
    dtype, requests = model.input().element_type.to_dtype(), Requests(model, settings, "fp32")

    def run(images: Array) -> list[Array]:
        with requests.outputs(images.astype(dtype, copy=False)) as outputs:
            return [output.copy() for output in outputs]

    return run
