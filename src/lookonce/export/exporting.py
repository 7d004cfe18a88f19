"""The export mode. A file is written aside and compared with its source, and only then takes its place."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnx
import yaml

from lookonce.architecture.steps import Step
from lookonce.engines.devices import require_torch
from lookonce.errors import LookonceError, UsageError
from lookonce.export.calibration import calibrate
from lookonce.export.comparison import compare, compare_nms, drawn_image
from lookonce.export.int8 import before_and_after, calibration_images
from lookonce.export.naming import export_path, source_id
from lookonce.export.onnx_model import onnx_model
from lookonce.geometry.letterbox import resize, round_up
from lookonce.geometry.types import Shape
from lookonce.graph.quantisation import Range
from lookonce.options.export import ExportOptions
from lookonce.support.console import plural
from lookonce.support.files import staging_folder
from lookonce.support.threads import usable_cores
from lookonce.weights.exported import METADATA_FILE
from lookonce.weights.weights import Weights

_STAGED_COPIES = 5  # of the weights, at most: pnnx writes the model in several formats


def export(weights: Weights, source: Path, options: ExportOptions) -> Path:
    """Beside `source`, or in the current folder where that is the cache or cannot be written to."""
    _check(weights, options)
    sides = options.imgsz or weights.size
    shape = round_up(sides[0], weights.largest_stride), round_up(sides[-1], weights.largest_stride)
    target = export_path(source, options)

    ranges: dict[Step, Range] = {}
    image, lines = drawn_image(shape), []
    if options.int8:
        images = calibration_images(weights, shape, options)
        ranges, sensitive = calibrate(weights, images, options.threads or usable_cores(), options.verbose)
        image = resize(images[0], shape)
        lines.append(
            f"Calibrated on {plural(len(images), 'training image')}. The head's last layers and box branches stay in "
            f"float, and so do {plural(sensitive, 'sensitive value')}."
        )
    with staging_folder(target, _STAGED_COPIES * sum(tensor.nbytes for tensor in weights.tensors.values())) as scratch:
        made = Path(scratch, "plain", target.name)
        graph = plain = _write(made, source, weights, shape, replace(options, nms=False), ranges)
        difference = compare(weights, plain, options, image)
        if options.nms:
            made = Path(scratch, target.name)
            graph = _write(made, source, weights, shape, options, ranges)
            compare_nms(plain, graph, options, image)
        if options.int8 and options.verbose:
            lines.append(before_and_after(weights, plain, images, options))
        files = sorted(made.iterdir()) if made.is_dir() else [made]
        megabytes = sum(file.stat().st_size for file in files) / 1e6
        if made.is_dir() and target.exists():  # whatever else the user keeps in that folder stays
            for file in files:
                file.replace(target / file.name)
        else:
            made.replace(target)
    if options.verbose:
        agreement = (
            f"its boxes within {difference:.2g} px"
            if weights.plan.levels and not options.int8
            else "outputs that agree"
        )
        print(
            *lines,
            f"Saved {target} ({megabytes:.1f} MB). Loaded back beside its source, it gives {agreement}.",
            sep="\n",
        )
    return target


def _check(weights: Weights, options: ExportOptions) -> None:
    if options.nms and not weights.plan.levels:
        raise UsageError("A classifier has no boxes to suppress. Leave out nms.")
    if options.opset > (newest := onnx.defs.onnx_opset_version()):
        raise UsageError(f"opset={options.opset} is out of range: the installed onnx knows 11 to {newest}.")
    if options.format in ("torchscript", "ncnn"):
        require_torch(f"format={options.format}")
    if options.format == "openvino" and find_spec("openvino") is None:
        raise LookonceError("format=openvino needs OpenVINO. Run: pip install openvino")


def _write(
    path: Path, source: Path, weights: Weights, shape: Shape, options: ExportOptions, ranges: Mapping[Step, Range]
) -> Path:
    """Gives the file that holds the graph."""
    stem = source.stem
    metadata, is_folder = _metadata(source, weights, shape, options), options.format in ("openvino", "ncnn")
    (path if is_folder else path.parent).mkdir(parents=True, exist_ok=True)
    if is_folder:
        (path / METADATA_FILE).write_text(yaml.safe_dump(metadata, sort_keys=False, allow_unicode=True), "utf-8")
    if options.format == "onnx":
        model = onnx_model(weights, shape, options, ranges)
        onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        path.write_bytes(model.SerializeToString())
        return path
    if options.format == "openvino":
        from lookonce.engines.openvino_engine import read_graph
        from lookonce.graph.openvino_import import openvino

        model = read_graph(onnx_model(weights, shape, replace(options, half=False), ranges).SerializeToString())
        openvino.save_model(model, path / f"{stem}.xml", compress_to_fp16=options.half)
        return path / f"{stem}.xml"
    from lookonce.export import tracing

    if options.format == "ncnn":
        tracing.write_ncnn(path, weights, shape, options)
        return path / "model.ncnn.param"
    tracing.write_torchscript(path, weights, shape, options, metadata)
    return path


def _metadata(source: Path, weights: Weights, shape: Shape, options: ExportOptions) -> dict[str, Any]:
    own: dict[str, Any] = {
        "skeleton": [list(pair) for pair in weights.skeleton or ()],
        "held_out": list(weights.held_out),
        "tile": weights.tile,
        "source": source_id(source),
    }
    if options.format == "openvino" and not weights.plug_ins:
        own["architecture"] = json.dumps(weights.architecture.to_json())
    arguments = {name: getattr(options, name) for name in ("batch", "dynamic", "half", "int8", "nms")}
    if options.nms:
        arguments |= {name: getattr(options, name) for name in ("conf", "iou", "max_det", "agnostic_nms")}
    return {
        "description": f"{source.stem}, exported by lookonce",
        "version": version("lookonce"),
        "license": "; ".join(dict.fromkeys(ancestor.licence for ancestor in weights.lineage if ancestor.licence)),
        "stride": weights.largest_stride,
        "task": weights.task,
        "batch": options.batch,
        "imgsz": list(shape),
        "names": dict(enumerate(weights.names)),
        "args": arguments | {"quantize": 8 if options.int8 else 16 if options.half else None},
        "channels": 3,
        "end2end": False,
        **({"kpt_shape": list(weights.keypoint_shape)} if weights.keypoint_shape else {}),
        "lookonce": own,
    }
