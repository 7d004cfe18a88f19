"""Export to a TensorFlow Lite file, which LiteRT's converter makes from a torch program."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from lookonce.checkpoints.exported import TFLITE_METADATA
from lookonce.errors import ModelError
from lookonce.export.formats.format import ExportFormat
from lookonce.export.job import ExportJob
from lookonce.geometry.letterbox import GREY
from lookonce.geometry.types import Array, Shape


def write(path: Path, job: ExportJob) -> Path:
    """Convert in a child process, since the converter prints, and changes the logging and the environment."""
    from lookonce.export.tracing import save_program

    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        save_program(program := Path(scratch, "model.pt2"), job)
        command = [sys.executable, "-P", "-m", "lookonce.export.litert", str(program), str(path)]
        if job.options.int8:
            np.save(
                images := Path(scratch, "images.npy"), [_padded(image, job.shape) for image in job.calibration_images]
            )
            command.append(str(images))
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"it ended with status {done.returncode}"
        raise ModelError(f"LiteRT could not convert the model: {cause}")
    with zipfile.ZipFile(path, "a") as archive:  # TFLite's files carry their companions as a zip at their end
        archive.writestr(TFLITE_METADATA, json.dumps(job.metadata()))
    return path


def _padded(image: Array, shape: Shape) -> Array:
    below, right = np.subtract(shape, image.shape[:2])
    return np.pad(image, ((0, below), (0, right), (0, 0)), constant_values=GREY[0])


FORMAT = ExportFormat(
    "tflite",
    ".tflite",
    write,
    lacks=("half", "nms", "dynamic"),
    packages=("torch", "litert_torch"),
    extra="tflite",
    calibrates_itself=True,
)
