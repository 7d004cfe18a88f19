"""Export to one ONNX file."""

from pathlib import Path

from onnx.helper import set_model_props

from lookonce.export.formats.format import ExportFormat
from lookonce.export.job import ExportJob
from lookonce.export.onnx_model import onnx_model


def write(path: Path, job: ExportJob) -> Path:
    model = onnx_model(job, half=job.options.half, requantises_moves=True)
    set_model_props(model, {key: str(value) for key, value in job.metadata().items()})
    path.write_bytes(model.SerializeToString())
    return path


FORMAT = ExportFormat("onnx", ".onnx", write)
