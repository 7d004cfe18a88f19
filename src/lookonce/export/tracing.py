"""Tracing the torch module: for TorchScript, NCNN and TFLite, and for ONNX where a model has a user's own blocks."""

import io
from pathlib import Path
from typing import Any

import onnx
import torch

from lookonce.backends.onnx.values import OnnxBuilder, Value
from lookonce.backends.torch.deployed import Deployed, quiet_tracing, save_torchscript, trace
from lookonce.backends.torch.module import inference_network
from lookonce.checkpoints.exported import pixels_per_unit
from lookonce.errors import ModelError
from lookonce.export.job import ExportJob


def save_traced(path: Path, job: ExportJob, *, half: bool, extra_files: dict[str, str]) -> None:
    """Write TorchScript. It goes through memory, because torch aborts the process when it writes to a full disk."""
    with quiet_tracing():
        traced = trace(*_module_and_example(job, half), check_trace=False)
        save_torchscript(traced, content := io.BytesIO(), _extra_files=extra_files)
    path.write_bytes(content.getbuffer())


def save_program(path: Path, job: ExportJob) -> None:
    """Write a `torch.export` program, whose coordinates are shares of the input's sides."""
    module, example = _module_and_example(job, half=False)
    module.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]  # LiteRT misreads other layouts
    head = job.weights.graph.head
    if head.levels:
        module.rescale(1 / pixels_per_unit(job.shape, 4 + head.classes + head.extras, job.weights.keypoint_shape))
    with quiet_tracing():
        torch.export.save(torch.export.export(module, (example,)), content := io.BytesIO())
    path.write_bytes(content.getbuffer())


def trace_into(builder: OnnxBuilder, job: ExportJob, *, half: bool) -> list[Value]:
    """Add the nodes from `images` to the decoded outputs, and return those outputs."""
    module, example = _module_and_example(job, half)
    names = ["decoded", "prototypes"] if job.weights.graph.head.prototypes else ["decoded"]
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if job.options.dynamic else None
    settings: dict[str, Any] = {"input_names": ["images"], "output_names": names, "dynamic_axes": axes}
    file: Any = io.BytesIO()
    try:
        with quiet_tracing():
            torch.onnx.export(module, (example,), file, opset_version=builder.opset, dynamo=False, **settings)
    except (RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(f"torch cannot write {', '.join(job.weights.custom_blocks)} as ONNX: {cause}") from error
    traced = onnx.load_from_string(file.getvalue()).graph
    builder.nodes += traced.node
    builder.constants += traced.initializer
    return list(map(builder.value, names))


def _module_and_example(job: ExportJob, half: bool) -> tuple[Deployed, torch.Tensor]:
    network = inference_network(job.weights.graph, job.weights.tensors)
    module = Deployed(network.half() if half else network, None if job.options.dynamic else job.shape).eval()
    return module, torch.zeros(job.options.batch, 3, *job.shape)
