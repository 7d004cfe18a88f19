"""Export to a folder with NCNN's files, which pnnx converts from TorchScript."""

import subprocess
import tempfile
from importlib.util import find_spec
from pathlib import Path

from lookonce.errors import ModelError
from lookonce.export.formats.format import ExportFormat, make_folder
from lookonce.export.job import ExportJob


def write(folder: Path, job: ExportJob) -> Path:
    """Run pnnx's own program, since its Python interface leaves files in the current folder, and ignores a failure."""
    from lookonce.export.tracing import save_traced

    package = find_spec("pnnx")
    assert package is not None and package.origin is not None
    make_folder(folder, job.metadata())
    outputs = [f"ncnn{part}={folder.absolute()}/model.ncnn.{part}" for part in ("param", "bin")]
    height, width = job.shape
    command = [
        str(Path(package.origin).with_name("pnnx")),
        "model.pt",
        f"inputshape=[1,3,{height},{width}]",
        f"fp16={job.options.half:d}",
        *outputs,
    ]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        save_traced(Path(scratch, "model.pt"), job, half=False, extra_files={})
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ModelError(f"pnnx could not convert the model: {done.stderr.strip()[-300:]}")
    return folder / "model.ncnn.param"


FORMAT = ExportFormat(
    "ncnn",
    "_ncnn_model",
    write,
    lacks=("int8", "nms", "dynamic", "batch"),
    packages=("torch", "pnnx", "ncnn"),
    extra="export",
)
