"""An exported model, ours or the peer's, as its metadata describes it. docs/export.md lists the keys."""

import ast
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from lookonce.architecture.heads import HEADS
from lookonce.architecture.rows import Architecture
from lookonce.errors import LookonceError, ModelError
from lookonce.geometry.keypoints import Skeleton
from lookonce.geometry.types import Shape
from lookonce.support.documents import MAX_YAML_BYTES, parse_yaml, read_text
from lookonce.weights.weights import Weights

METADATA_FILE, TORCHSCRIPT_METADATA = "metadata.yaml", "config.txt"
_FORMATS = {".onnx": "onnx", ".torchscript": "torchscript", ".xml": "openvino", ".param": "ncnn"}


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
    has_nms: bool
    keypoint_shape: tuple[int, int] | None
    # These are in our own exports only.
    skeleton: Skeleton | None
    held_out: tuple[str, ...]
    tile: int | None
    architecture: Architecture | None  # where the graph can be taken apart for the tuned path
    source_id: str | None = None  # tells the exports of two weights files apart

    plug_ins: ClassVar[tuple[str, ...]] = ()


Model: TypeAlias = Weights | Exported


def graph_file(path: Path) -> Path | None:
    """Of an export's file or folder."""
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
    if stated["task"] not in (head.task for head in HEADS.values()):
        raise ModelError(f"{path} is a model for {stated['task']}, a task that lookonce lacks.")
    arguments, own, points = stated.get("args") or {}, stated.get("lookonce") or {}, stated.get("kpt_shape")
    names, (height, width) = {int(key): str(name) for key, name in stated["names"].items()}, stated["imgsz"]
    architecture = Architecture.from_json(json.loads(own["architecture"])) if "architecture" in own else None
    is_dynamic = bool(arguments.get("dynamic") or architecture)
    return Exported(
        path,
        kind,
        stated["task"],
        tuple(names[number] for number in range(len(names))),
        (int(height), int(width)),
        max(int(stated["stride"]), 1),
        is_dynamic,
        1 if is_dynamic else int(stated.get("batch", 1)),
        bool(arguments.get("nms") or stated.get("end2end")) and stated["task"] != "classify",
        (int(points[0]), int(points[1])) if points else None,
        tuple((int(first), int(second)) for first, second in own["skeleton"]) if own.get("skeleton") else None,
        tuple(own.get("held_out", ())),
        int(own["tile"]) if own.get("tile") else None,
        architecture,
        own.get("source"),
    )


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
    file = path.with_name(METADATA_FILE)
    return parse_yaml(read_text(file, MAX_YAML_BYTES), file, typed=True)
