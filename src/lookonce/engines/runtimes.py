"""The runtimes that run an exported graph whole: from batch × 3 × height × width floats to its outputs."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np

from lookonce.engines.base import EngineSettings
from lookonce.geometry.types import Array

Runtime: TypeAlias = Callable[[Array], list[Array]]


def open_runtime(graph: Path | bytes, settings: EngineSettings) -> Runtime:
    """Bytes are an ONNX model."""
    if settings.name == "openvino":
        return _openvino(graph, settings)
    if settings.name == "onnxruntime":
        return _onnxruntime(graph, settings)
    assert isinstance(graph, Path)
    if settings.name == "ncnn":
        return _ncnn(graph, settings)
    from lookonce.engines.torch_engine import scripted

    return scripted(graph, settings)


def _openvino(graph: Path | bytes, settings: EngineSettings) -> Runtime:
    from lookonce.engines.openvino_engine import Requests, read_graph

    model = read_graph(graph)
    kind, requests = model.input().element_type.to_dtype(), Requests(model, settings, "fp32")

    def run(planes: Array) -> list[Array]:
        with requests.outputs(planes.astype(kind, copy=False)) as outputs:
            return [output.copy() for output in outputs]

    return run


def _onnxruntime(graph: Path | bytes, settings: EngineSettings) -> Runtime:
    from lookonce.engines.onnxruntime_engine import open_session

    session = open_session(graph if isinstance(graph, bytes) else str(graph), settings)
    [entry], lanes = session.get_inputs(), threading.Semaphore(settings.lanes)
    kind = np.float16 if "float16" in entry.type else np.float32

    def run(planes: Array) -> list[Array]:
        with lanes:
            return session.run(None, {entry.name: planes.astype(kind, copy=False)})

    return run


def _ncnn(graph: Path, settings: EngineSettings) -> Runtime:
    import ncnn

    network = ncnn.Net()
    network.opt.num_threads = settings.threads // settings.lanes
    for part in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
        setattr(network.opt, f"use_{part}", False)
    if network.load_param(str(graph)) or network.load_model(str(graph.with_suffix(".bin"))):
        raise RuntimeError("NCNN cannot read it")

    def run(planes: Array) -> list[Array]:
        with network.create_extractor() as extractor:
            extractor.input(network.input_names()[0], ncnn.Mat(planes[0]).clone())
            return [np.array(extractor.extract(name)[1])[None] for name in sorted(network.output_names())]

    return run
