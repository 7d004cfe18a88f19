"""The export mode. A file is written aside and compared with its source, and only then takes its place."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import onnx

from lookonce.backends.onnx.quantisation import Range
from lookonce.checkpoints.weights import Weights
from lookonce.errors import LookonceError, UsageError
from lookonce.export.calibration import calibrate
from lookonce.export.comparison import compare, compare_detections, drawn_image
from lookonce.export.formats import format_named
from lookonce.export.formats.format import ExportFormat
from lookonce.export.int8 import before_and_after, calibration_images
from lookonce.export.job import ExportJob
from lookonce.export.naming import export_path, source_id
from lookonce.geometry.letterbox import resize, round_up
from lookonce.options.export import ExportOptions
from lookonce.support.console import plural, print_result
from lookonce.support.files import staging_folder
from lookonce.support.threads import usable_cores

_STAGED_COPIES = 5  # of the weights, at most: pnnx writes the model in several formats


def export(weights: Weights, source: Path, options: ExportOptions) -> Path:
    """Export `weights`, which came from the file `source`, and return the path of the file or folder."""
    export_format = format_named(options.format)
    _check(weights, export_format, options)
    sides = options.imgsz or weights.size
    shape = round_up(sides[0], weights.largest_stride), round_up(sides[-1], weights.largest_stride)
    target = export_path(source, f"_int8{export_format.ending}" if options.int8 else export_format.ending)
    one_to_one = weights.is_nms_free(options.nms)
    running = weights.for_inference(one_to_one=one_to_one)

    ranges: dict[str, Range] = {}
    image, images, lines = drawn_image(shape), [], []
    if options.int8:
        images = calibration_images(running, shape, options)
        image = resize(images[0], shape)
        in_float = "The head's last layers stay in float."
        if not export_format.calibrates_itself:
            ranges, sensitive = calibrate(running, images, options.threads or usable_cores(), options.verbose)
            in_float += f" So do its box branches, and {plural(sensitive, 'sensitive value')}."
        lines.append(f"Calibrated on {plural(len(images), 'training image')}. {in_float}")
    job = ExportJob(running, source.stem, source_id(source), shape, options, ranges, one_to_one, gives_detections=False)
    job = replace(job, calibration_images=images)
    with staging_folder(target, _STAGED_COPIES * sum(tensor.nbytes for tensor in weights.tensors.values())) as scratch:
        # Every output can be compared only before detections are picked, so that form is always written.
        made = Path(scratch, "plain", target.name)
        made.parent.mkdir()
        plain = export_format.write(made, job)
        difference = compare(running, plain, options, image)
        if (options.nms or one_to_one) and "nms" not in export_format.lacks:
            made = Path(scratch, target.name)
            compare_detections(plain, export_format.write(made, replace(job, gives_detections=True)), options, image)
        if options.int8 and options.verbose:
            lines.append(before_and_after(weights, plain, images, options))
        size = _move_into_place(made, target)
    if options.verbose:
        has_exact_boxes = weights.graph.head.levels and not options.int8
        agreement = f"its boxes within {difference:.2g} px" if has_exact_boxes else "outputs that agree"
        lines.append(f"Saved {target} ({size / 1e6:.1f} MB). Loaded back beside its source, it gives {agreement}.")
        print_result("\n".join(lines))
    return target


def _check(weights: Weights, export_format: ExportFormat, options: ExportOptions) -> None:
    asked_for = {name: getattr(options, name) for name in ("half", "int8", "nms", "dynamic")}
    asked_for["batch"] = options.batch > 1
    for name in export_format.lacks:
        if asked_for[name]:
            raise UsageError(f"format={export_format.name} has no {name}. Leave it out, or use onnx or openvino.")
    if options.nms and not weights.graph.head.levels:
        raise UsageError("A classifier has no boxes to suppress. Leave out nms.")
    if options.opset > (newest := onnx.defs.onnx_opset_version()):
        raise UsageError(f"opset={options.opset} is out of range: the installed onnx knows 11 to {newest}.")
    if missing := [package for package in export_format.packages if find_spec(package) is None]:
        extra = export_format.extra
        remedy = f"Install lookonce with its '{extra}' extra." if extra else f"Run: pip install {' '.join(missing)}"
        raise LookonceError(f"format={export_format.name} needs {' and '.join(missing)}. {remedy}")


def _move_into_place(made: Path, target: Path) -> int:
    """Move a file or a folder, and return its size in bytes. Other files in an existing folder stay."""
    files = sorted(made.iterdir()) if made.is_dir() else [made]
    size = sum(file.stat().st_size for file in files)
    if made.is_dir() and target.exists():
        for file in files:
            file.replace(target / file.name)
    else:
        made.replace(target)
    return size
