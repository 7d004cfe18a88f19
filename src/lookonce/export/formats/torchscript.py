"""Export to a TorchScript file."""

import json
from pathlib import Path

from lookonce.checkpoints.exported import TORCHSCRIPT_METADATA
from lookonce.export.formats.format import ExportFormat
from lookonce.export.job import ExportJob


def write(path: Path, job: ExportJob) -> Path:
    from lookonce.export.tracing import save_traced

    save_traced(path, job, half=job.options.half, extra_files={TORCHSCRIPT_METADATA: json.dumps(job.metadata())})
    return path


FORMAT = ExportFormat("torchscript", ".torchscript", write, lacks=("int8", "nms"), packages=("torch",), extra="train")
