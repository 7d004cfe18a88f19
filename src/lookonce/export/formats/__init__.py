"""The formats of export: one module each, and this registry."""

from lookonce.errors import UsageError, did_you_mean
from lookonce.export.formats import ncnn, onnx, openvino, tflite, torchscript
from lookonce.export.formats.format import ExportFormat

FORMATS = {module.FORMAT.name: module.FORMAT for module in (onnx, openvino, torchscript, ncnn, tflite)}
_OTHER_NAMES = {"litert": "tflite"}

_THROUGH_OTHERS = "engine tensorrt trt coreml mlmodel mlpackage saved_model pb".split()


def format_named(name: str) -> ExportFormat:
    if known := FORMATS.get(_OTHER_NAMES.get(name.lower(), name.lower())):
        return known
    if name.lower() in _THROUGH_OTHERS:
        raise UsageError(f"lookonce does not write {name}. docs/devices.md says what to use for each device.")
    raise UsageError(
        f"format={name} is not valid: it must be one of {', '.join(FORMATS)}.{did_you_mean(name, FORMATS)}"
    )
