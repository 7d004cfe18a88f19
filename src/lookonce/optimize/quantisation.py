"""Writing a candidate in INT8, in the format that this machine's CPU engine runs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import Sample
from lookonce.engines.selection import choose_engine
from lookonce.export.calibration import calibrate
from lookonce.export.formats import FORMATS
from lookonce.export.int8 import network_inputs
from lookonce.export.job import ExportJob
from lookonce.geometry.types import Array, Shape
from lookonce.options.export import ExportOptions
from lookonce.options.modes import InferenceOptions
from lookonce.support.files import staging_folder, writing

STEM = "optimized"
_CALIBRATION_IMAGES = 48
_USUAL_SHARE = 0.25  # of the images


def write_int8(
    weights: Weights,
    samples: Sequence[Sample],
    folder: Path,
    options: InferenceOptions,
    *,
    spare_sensitive: bool = True,
) -> Path:
    """Calibrate on some of the samples, export into `folder`, and return the path of the export."""
    settings = choose_engine(weights, options, None)
    export_format = FORMATS["openvino" if settings.name == "openvino" else "onnx"]
    running = weights.for_inference(one_to_one=settings.one_to_one)
    images = network_inputs(running, samples, weights.size, min(_CALIBRATION_IMAGES, len(samples)))
    ranges, _ = calibrate(running, images, settings.threads, verbose=False, spare_sensitive=spare_sensitive)

    export = ExportOptions(export_format.name, int8=True, dynamic=True)
    job = ExportJob(
        running,
        STEM,
        f"{STEM}.safetensors",
        weights.size,
        export,
        ranges,
        settings.one_to_one,
        gives_detections=False,
        usual_shapes=_usual_shapes(images),
    )
    target = folder / f"{STEM}_int8{export_format.ending}"
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with staging_folder(target, sum(tensor.nbytes for tensor in weights.tensors.values())) as scratch:
        export_format.write(scratch / target.name, job)
        (scratch / target.name).replace(target)
    return target


def _usual_shapes(images: Sequence[Array]) -> tuple[Shape, ...]:
    counts = Counter(image.shape[:2] for image in images)
    return tuple(shape for shape, count in counts.most_common() if count >= _USUAL_SHARE * len(images))
