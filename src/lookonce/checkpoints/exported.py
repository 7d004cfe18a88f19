"""An exported model, from lookonce or ultralytics, as its metadata describes it. docs/export.md lists the keys."""

import ast
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np

from lookonce.checkpoints.migration import graph_of_version_2
from lookonce.checkpoints.weights import Weights
from lookonce.errors import LookonceError, ModelError, UsageError
from lookonce.geometry.keypoints import Skeleton
from lookonce.geometry.types import Array, Shape
from lookonce.network.families.family import FAMILIES, TASK_SUFFIXES
from lookonce.network.graph import Graph
from lookonce.network.serialisation import graph_from_json
from lookonce.support.documents import read_yaml

METADATA_FILE, TORCHSCRIPT_METADATA, TFLITE_METADATA = "metadata.yaml", "config.txt", "metadata.json"
_FORMATS = {".onnx": "onnx", ".torchscript": "torchscript", ".xml": "openvino", ".param": "ncnn", ".tflite": "tflite"}


@dataclass(frozen=True, eq=False)
class Exported:
    path: Path  # the file with the graph
    format: str
    task: str
    names: tuple[str, ...]
    size: Shape
    largest_stride: int
    is_dynamic: bool
    batch: int  # the images that a pass must have
    has_detections: bool  # whether its output is rows of final detections, and not every anchor point
    one_to_one: bool  # whether it holds one-to-one branches, whose outputs need no NMS
    keypoint_shape: tuple[int, int] | None
    # These are in our own exports only.
    skeleton: Skeleton | None
    held_out: tuple[str, ...]
    tile: int | None
    graph: Graph | None  # where the file can be taken apart, to run as weights do
    source_id: str | None = None  # tells the exports of two weights files apart
    source_has_one_to_one: bool = False  # whether its weights are known to have one-to-one branches
    usual_shapes: tuple[Shape, ...] = ()  # of the letterboxed images that it is expected to see

    custom_blocks: ClassVar[tuple[str, ...]] = ()

    def is_nms_free(self, nms: bool | None) -> bool:
        """Say whether its outputs need no NMS. That was settled by the export, so `nms=False` cannot change it."""
        if nms is False and self.source_has_one_to_one and not self.one_to_one:
            raise UsageError(
                f"{self.path} was exported without its one-to-one branches, which nms=False needs. "
                "Leave out nms, or export the weights again with nms=False."
            )
        return self.one_to_one


Model: TypeAlias = Weights | Exported


def dense_output_name(index: int) -> str:
    """Name the value in an exported file that is at this place in `SparseSplit.dense_outputs`."""
    return f"dense{index}"


def pixels_per_unit(shape: Shape, channels: int, keypoint_shape: tuple[int, int] | None) -> Array:
    """Return a factor for each channel of a TFLite file's output, whose coordinates are shares of the input's sides."""
    height, width = shape
    factors = np.ones(channels, np.float32)
    factors[:4] = width, height, width, height
    if keypoint_shape:
        count, values = keypoint_shape
        factors[-count * values :].reshape(count, values)[:, :2] = width, height
    return factors


def graph_file(path: Path) -> Path | None:
    """Find the file that holds the graph, given an export's file or folder."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return next((file for file in files if file.suffix.lower() in _FORMATS), None)


def read_exported(path: Path) -> Exported:
    kind = _FORMATS[path.suffix.lower()]
    try:
        stated = _metadata(path, kind)
        if missing := [key for key in ("task", "names", "imgsz", "stride") if key not in stated]:
            raise ModelError(
                f"{path} does not state its {', '.join(missing)}, so its outputs cannot be read. "
                "Export it again, with lookonce or ultralytics."
            )
        return _described(path, kind, stated)
    except LookonceError:
        raise
    except (OSError, ValueError, TypeError, LookupError, AttributeError, SyntaxError, zipfile.BadZipFile) as error:
        raise ModelError(f"{path} is cut short or damaged ({error}). Copy or export it again.") from error


def _described(path: Path, kind: str, stated: dict[str, Any]) -> Exported:
    if stated["task"] not in TASK_SUFFIXES:
        raise ModelError(f"{path} is a model for {stated['task']}, a task that lookonce lacks.")
    arguments, own, points = stated.get("args") or {}, stated.get("lookonce") or {}, stated.get("kpt_shape")
    names, (height, width) = {int(key): str(name) for key, name in stated["names"].items()}, stated["imgsz"]
    graph = _stated_graph(own)
    finds_objects = stated["task"] != "classify"
    # In the exports of ultralytics, only the description tells.
    descriptions = tuple(f"Ultralytics {family.name}" for family in FAMILIES if family.end2end)
    is_described_as_one_to_one = str(stated.get("description")).startswith(descriptions)
    is_dynamic = bool(arguments.get("dynamic") or graph)
    return Exported(
        path,
        kind,
        stated["task"],
        tuple(names[number] for number in range(len(names))),
        (int(height), int(width)),
        max(int(stated["stride"]), 1),
        is_dynamic,
        1 if is_dynamic else int(stated.get("batch", 1)),
        bool(arguments.get("nms") or stated.get("end2end")) and finds_objects,
        bool(own.get("one_to_one") or (stated.get("end2end") and not arguments.get("nms"))) and finds_objects,
        (int(points[0]), int(points[1])) if points else None,
        tuple((int(first), int(second)) for first, second in own["skeleton"]) if own.get("skeleton") else None,
        tuple(own.get("held_out", ())),
        int(own["tile"]) if own.get("tile") else None,
        graph,
        own.get("source"),
        bool(own.get("source_has_one_to_one") or is_described_as_one_to_one) and finds_objects,
        tuple((int(rows), int(columns)) for rows, columns in own.get("usual_shapes", ())),
    )


def _stated_graph(own: dict[str, Any]) -> Graph | None:
    if "architecture" in own:
        return graph_of_version_2(json.loads(own["architecture"]))
    return graph_from_json(json.loads(own["graph"])) if "graph" in own else None


def _metadata(path: Path, kind: str) -> dict[str, Any]:
    if kind == "onnx":
        import onnx
        from google.protobuf.message import DecodeError

        try:
            texts = {entry.key: entry.value for entry in onnx.load(path, load_external_data=False).metadata_props}
        except DecodeError as error:
            raise ValueError(error) from None
        literals = texts.keys() & {"names", "imgsz", "stride", "batch", "args", "end2end", "kpt_shape", "lookonce"}
        return texts | {key: ast.literal_eval(texts[key]) for key in literals}
    if kind == "torchscript":
        with zipfile.ZipFile(path) as archive:
            members = (name for name in archive.namelist() if name.endswith(f"/extra/{TORCHSCRIPT_METADATA}"))
            return next((json.loads(archive.read(name)) for name in members), {})
    if kind == "tflite":
        if not zipfile.is_zipfile(path):
            return {}
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(TFLITE_METADATA)) if TFLITE_METADATA in archive.namelist() else {}
    return read_yaml(path.with_name(METADATA_FILE), typed=True)
