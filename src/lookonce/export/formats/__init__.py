"""The formats of export: one module each, and this registry."""

from lookonce.errors import UsageError, did_you_mean
from lookonce.export.formats import ncnn, onnx, openvino, torchscript
from lookonce.export.formats.format import ExportFormat

FORMATS = {module.FORMAT.name: module.FORMAT for module in (onnx, openvino, torchscript, ncnn)}

_THROUGH_OTHERS = "engine tensorrt trt coreml mlmodel mlpackage tflite litert saved_model pb".split()


def format_named(name: str) -> ExportFormat:
    if name.lower() in FORMATS:
        return FORMATS[name.lower()]
    if name.lower() in _THROUGH_OTHERS:
        raise UsageError(f"lookonce does not write {name}. docs/export.md shows the ways from its files.")
    raise UsageError(
        f"format={name} is not valid: it must be one of {', '.join(FORMATS)}.{did_you_mean(name, FORMATS)}"
    )
