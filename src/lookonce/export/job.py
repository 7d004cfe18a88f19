"""What the writer of an export is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from lookonce.backends.onnx.quantisation import Range
from lookonce.checkpoints.weights import Weights
from lookonce.geometry.types import Array, Shape
from lookonce.options.export import ExportOptions


@dataclass(frozen=True)
class ExportJob:
    weights: Weights  # with one set of branches
    stem: str  # of the weights' file
    source_id: str
    shape: Shape  # of the input
    options: ExportOptions
    ranges: Mapping[str, Range]  # for INT8, by node
    one_to_one: bool  # whether the branches are those that need no NMS
    gives_detections: bool  # whether the output is rows of final detections, and not every anchor point
    usual_shapes: tuple[Shape, ...] = ()  # of the input, for which an engine may compile it specially
    calibration_images: Sequence[Array] = ()  # for INT8: RGB bytes that fit within the input's shape

    def metadata(self, **own: Any) -> dict[str, Any]:
        """Describe the export, with the keys that ultralytics reads. `own` adds to those under `lookonce`."""
        weights, options = self.weights, self.options
        has_nms = self.gives_detections and not self.one_to_one
        arguments = {name: getattr(options, name) for name in ("batch", "dynamic", "half", "int8")} | {"nms": has_nms}
        if has_nms:
            arguments |= {name: getattr(options, name) for name in ("conf", "iou", "max_det", "agnostic_nms")}
        own |= {
            "skeleton": [list(pair) for pair in weights.skeleton or ()],
            "held_out": list(weights.held_out),
            "tile": weights.tile,
            "usual_shapes": [list(shape) for shape in self.usual_shapes],
            "source": self.source_id,
            "one_to_one": self.one_to_one,
            "source_has_one_to_one": weights.graph.head.config.end2end,
        }
        return {
            "description": f"{self.stem}, exported by lookonce",
            "version": version("lookonce"),
            "license": "; ".join(dict.fromkeys(ancestor.licence for ancestor in weights.lineage if ancestor.licence)),
            "stride": weights.largest_stride,
            "task": weights.task,
            "batch": options.batch,
            "imgsz": list(self.shape),
            "names": dict(enumerate(weights.names)),
            "args": arguments | {"quantize": 8 if options.int8 else 16 if options.half else None},
            "channels": 3,
            "end2end": self.gives_detections and self.one_to_one,
            **({"kpt_shape": list(weights.keypoint_shape)} if weights.keypoint_shape else {}),
            "lookonce": own,
        }
