"""The options of export and benchmark."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

from lookonce.errors import UsageError
from lookonce.options.modes import CFG_MEANING, MAX_IMAGE_SIZE, DataOptions, check_size, expand_quantize
from lookonce.options.parsing import option, options_class
from lookonce.options.types import Integers, OptionalPath
from lookonce.options.ultralytics import DRAWING, TRAINING


@options_class()
class _SizedOptions(DataOptions):
    imgsz: Integers = option(
        None, "one side, or height and width; the weights' training size if not given", 1, MAX_IMAGE_SIZE
    )
    threads: int | None = option(None, "CPU threads; every core that the process may use if not given", 1)
    verbose: bool = option(True, "print results and progress")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self.imgsz)


@options_class(kw_only=False)
class ExportOptions(_SizedOptions):
    mode = "export"
    ignored = TRAINING | DRAWING | {"device", "source"}

    format: str = option("onnx", "onnx, openvino, torchscript, ncnn or tflite")
    _: KW_ONLY  # `export("onnx")` gives the format by position
    data: OptionalPath = option(None, "for int8: calibrate on its training images, and score on its validation images")
    cfg: OptionalPath = option(None, CFG_MEANING)
    batch: int = option(1, "images per pass", 1)
    dynamic: bool = option(False, "take any batch, and any height and width that the stride divides")
    half: bool = option(False, "store the network in fp16")
    int8: bool = option(False, "compute in 8 bits; it needs data")
    quantize: int | str | None = option(None, "8 for int8=True, 16 for half=True, or 32 for neither")
    fraction: float = option(1.0, "calibrate on this share of the training images, 300 at most", 1e-6, 1)
    opset: int = option(17, "ONNX's operator set", 11)
    nms: bool | None = option(
        None, "True puts NMS into the graph, with conf, iou, max_det and agnostic_nms; False takes one-to-one branches"
    )
    conf: float = option(0.25, "keep objects that score above this", 0, 1)
    iou: float = option(0.7, "NMS drops a box whose IoU with a better one of its class is above this", 0, 1)
    max_det: int = option(300, "the most objects in an image, and so the rows of the output", 1, 100_000)
    agnostic_nms: bool = option(False, "apply NMS across classes, not within each")

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().typed(expand_quantize(given))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.int8 and self.half:
            raise UsageError("int8 and half contradict each other. Give one of them.")
        if self.int8 and self.opset < 13:
            raise UsageError("int8 needs opset=13 or newer.")


@options_class()
class BenchmarkOptions(_SizedOptions):
    mode = "benchmark"

    data: OptionalPath = option(
        None, "time and score on its validation images, and try INT8; else on a synthetic image"
    )
    device: str | None = option(None, "cpu, a GPU's number, cuda or mps; the CPU, and a GPU if there is one")
