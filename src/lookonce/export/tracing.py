"""The exports that go through torch: TorchScript, NCNN, and ONNX for a model with a user's own blocks."""

import io
import json
import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx
import torch

from lookonce.errors import LookonceError, ModelError
from lookonce.geometry.types import Shape
from lookonce.graph.onnx_values import Graph, Value
from lookonce.nn.deployed import Deployed, quiet_tracing
from lookonce.nn.network import Network
from lookonce.options.export import ExportOptions
from lookonce.weights.exported import TORCHSCRIPT_METADATA
from lookonce.weights.weights import Weights


def _module(weights: Weights, shape: Shape, options: ExportOptions, half: bool) -> tuple[Deployed, torch.Tensor]:
    network = Network(weights.architecture, weights.tensors).fold_norms()
    module = Deployed(network.half() if half else network, None if options.dynamic else shape).eval()
    return module, torch.zeros(options.batch, 3, *shape)


def write_torchscript(
    path: Path, weights: Weights, shape: Shape, options: ExportOptions, metadata: dict[str, Any]
) -> None:
    with quiet_tracing():
        traced = torch.jit.trace(*_module(weights, shape, options, options.half), check_trace=False)
        _save_traced(traced, path, {TORCHSCRIPT_METADATA: json.dumps(metadata)})


def _save_traced(traced: torch.jit.ScriptModule, path: Path, extra_files: dict[str, str]) -> None:
    """Save through memory, because torch aborts the process when it writes to a full disk."""
    torch.jit.save(traced, content := io.BytesIO(), _extra_files=extra_files)
    path.write_bytes(content.getbuffer())


def write_ncnn(folder: Path, weights: Weights, shape: Shape, options: ExportOptions) -> None:
    """pnnx's own program, since its Python interface leaves files in the current folder, and ignores a failure."""
    if not (package := find_spec("pnnx")) or not package.origin or not find_spec("ncnn"):
        raise LookonceError("format=ncnn needs pnnx and ncnn. Install lookonce with its 'export' extra.")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, quiet_tracing():
        traced = torch.jit.trace(*_module(weights, shape, options, False), check_trace=False)
        _save_traced(traced, Path(scratch, "model.pt"), {})
        outputs = [f"ncnn{part}={folder.absolute()}/model.ncnn.{part}" for part in ("param", "bin")]
        arguments = ["model.pt", f"inputshape=[1,3,{shape[0]},{shape[1]}]", f"fp16={options.half:d}", *outputs]
        program = Path(package.origin).with_name("pnnx")
        done = subprocess.run([program, *arguments], cwd=scratch, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ModelError(f"pnnx could not convert the model: {done.stderr.strip()[-300:]}")


def trace_into(graph: Graph, weights: Weights, shape: Shape, options: ExportOptions) -> list[Value]:
    """Give `graph` the nodes from `images` to the decoded outputs, and return those."""
    module, example = _module(weights, shape, options, options.half)
    names = ["decoded", "prototypes"][: 2 if weights.task == "segment" else 1]
    axes = {"images": {0: "batch", 2: "height", 3: "width"}} if options.dynamic else None
    settings: dict[str, Any] = {"input_names": ["images"], "output_names": names, "dynamic_axes": axes}
    file: Any = io.BytesIO()
    try:
        with quiet_tracing():
            torch.onnx.export(module, (example,), file, opset_version=graph.opset, dynamo=False, **settings)
    except (RuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(f"torch cannot write {', '.join(weights.plug_ins)} as ONNX: {cause}") from error
    traced = onnx.load_from_string(file.getvalue()).graph
    graph.nodes += traced.node
    graph.constants += traced.initializer
    return list(map(graph.value, names))
