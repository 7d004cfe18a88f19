"""What predict, track, val, check, info and demo accept. Each option's text is its line in `--help`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from lookonce.errors import UsageError
from lookonce.options.parsing import Options, holds_several_shapes, option
from lookonce.options.peer import DRAWING, TRAINING

Precision = Literal["auto", "fp32", "bf16", "fp16"]
MAX_IMAGE_SIZE = 16384
_QUANTIZE = (
    dict.fromkeys(("8", "int8", "w8a8"), ("int8", True))
    | dict.fromkeys(("16", "fp16", "w16a16"), ("half", True))
    | dict.fromkeys(("32", "fp32", "w32a32"), ("half", False))
)


def with_quantize_read(given: Mapping[str, Any]) -> dict[str, Any]:
    """`quantize=` is the peer's newer way to say `half` and `int8`."""
    others = dict(given)
    if (written := str(others.pop("quantize", None)).lower()) == "none":
        return others
    if written not in _QUANTIZE:
        raise UsageError(f"quantize={written} is not valid: it must be 8, 16 or 32.")
    name, value = _QUANTIZE[written]
    if others.get(name) is not None or (name == "half" and others.get("int8")):
        raise UsageError("quantize says what half and int8 say. Give one of them.")
    return others | {name: value}


def check_size(sides: tuple[int, ...] | None) -> None:
    if sides is not None and len(sides) not in (1, 2):
        raise UsageError("imgsz takes one number, or two: height and width.")


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    project: str | None = option(None, "the folder of runs; runs/TASK if not given")
    name: str | None = option(None, "this run's folder in the project; the mode's name if not given")
    exist_ok: bool = option(False, "use that folder even if it exists, in place of a numbered new one")
    verbose: bool = option(True, "print results and progress")


@dataclass(frozen=True, kw_only=True)
class ComputeOptions(RunOptions):
    device: str | None = option(None, "cpu, a GPU's number, cuda or mps; a GPU if there is one")
    threads: int | None = option(None, "CPU threads; every core that the process may use if not given", 1)
    precision: Precision = option("auto", "auto takes 16 bits where the hardware has them")
    classes: tuple[int, ...] | None = option(None, "use only these class numbers", 0)
    nms: bool | None = option(None, "False takes the one-to-one branches, which need no NMS, if the model has them")
    tile: int | None = option(
        None,
        "work on tiles of this side, at the image's own resolution; 0 for none; else as the weights learnt",
        0,
        MAX_IMAGE_SIZE,
    )

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        given = {**given, "tile": 0} if str(given.get("tile")).lower() == "false" else given
        device = given.get("device")
        if device is not None:  # a number, a list of them, or a torch.device
            given = {**given, "device": ",".join(map(str, device)) if isinstance(device, list | tuple) else str(device)}
        return super().typed(given)


@dataclass(frozen=True, kw_only=True)
class InferenceOptions(ComputeOptions):
    imgsz: tuple[int, ...] | None = option(
        None, "the long side, or height and width; the weights' training size if not given", 1, MAX_IMAGE_SIZE
    )
    conf: float | dict[str, float] = option(
        0.25, 'keep objects that score above this; by class, as in "{person: 0.4, default: 0.3}"', 0, 1
    )
    iou: float = option(0.7, "of two boxes of a class that overlap more than this, keep the better", 0, 1)
    max_det: int | None = option(None, "the most objects in an image; if not given, 300 in each image or tile", 1)
    agnostic_nms: bool = option(False, "let overlapping boxes suppress each other across classes")
    rect: bool = option(True, "pad only to the next multiple of the stride, not to the whole of imgsz")
    batch: int = option(1, "images per pass on the torch engine; it never changes a result", 1)
    engine: str = option("auto", "what runs the network: auto, openvino, onnxruntime or torch")
    half: bool | None = option(None, "True for 16 bits where the hardware has them, False for precision=fp32")

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().typed(with_quantize_read(given))

    def __post_init__(self) -> None:
        check_size(self.imgsz)
        if self.half is not None and self.precision != "auto" and self.half == (self.precision == "fp32"):
            raise UsageError(f"half={self.half} contradicts precision={self.precision}. Give one of them.")

    @property
    def requested_precision(self) -> Precision:
        return "fp32" if self.half is False else self.precision


@dataclass(frozen=True, kw_only=True)
class PredictOptions(InferenceOptions):
    mode = "predict"
    beside = ("model", "source", "stream")
    ignored = TRAINING | {"data", "split", "single_cls"}

    save: bool = option(False, "save each picture or video with its objects drawn; on by default on the command line")
    save_frames: bool = option(False, "also save each frame of a video as a picture")
    save_txt: bool = option(False, "save YOLO label files")
    save_conf: bool = option(False, "add the score to each saved label")
    save_crop: bool = option(False, "save each object as a picture of its own")
    show: bool = option(False, "show each picture in a window")
    show_labels: bool = option(True, "draw class names")
    show_conf: bool = option(True, "draw scores")
    show_boxes: bool = option(True, "draw boxes")
    line_width: int | None = option(None, "in pixels; by the picture's size if not given", 1)
    vid_stride: int = option(1, "take one of every so many frames", 1)
    stream_buffer: bool = option(False, "let up to 120 frames of a live source wait, in place of taking the newest")


@dataclass(frozen=True, kw_only=True)
class TrackOptions(PredictOptions):
    mode = "track"

    conf: float | dict[str, float] = option(
        0.1, "detections above this reach the tracker; unless it is given, those below 0.25 only hold tracks", 0, 1
    )
    persist: bool = option(False, "go on with the tracks of the last call")
    tracker: str = option("tracktrack.yaml", "that, botsort.yaml, bytetrack.yaml, or such a file of your own")
    line: tuple[float, ...] | None = option(None, "count what crosses x1,y1,x2,y2, in pixels", -1e6, 1e6)
    zone: tuple[float, ...] | None = option(None, "count what is in the polygon x1,y1,x2,y2,x3,y3,...", -1e6, 1e6)
    save_mot: bool = option(False, "save the tracks in MOTChallenge's text format")
    given_conf = 1.0  # no option: the lowest `conf` that the caller gave, since objects above that must get ids

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        # An iterator of points, such as zip(xs, ys), can be read only once.
        given = {name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()}
        for name in ("line", "zone"):
            if holds_several_shapes(given.get(name)):
                raise UsageError(f"{name} holds several {name}s, and track counts in one. Make a call for each.")
        return super().typed(given)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        options = cls(**(values := cls.typed(given)))
        conf = values.get("conf", 1.0)
        object.__setattr__(options, "given_conf", min(conf.values(), default=1.0) if isinstance(conf, dict) else conf)
        return options

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.line is not None and (len(self.line) != 4 or self.line[:2] == self.line[2:]):
            raise UsageError("line takes two different points, as in line=0,240,640,240.")
        if self.zone is not None and (len(self.zone) < 6 or len(self.zone) % 2):
            raise UsageError("zone takes three or more points, as in zone=0,0,320,0,320,240.")
        if any(points and max(points) <= 1 for points in (self.line, self.zone)):
            raise UsageError("line and zone are in the frame's pixels, and not in fractions of it.")


@dataclass(frozen=True, kw_only=True)
class DataOptions(Options):
    data: str | None = option(None, "a data.yaml, a COCO JSON, or a dataset's folder")
    backgrounds: bool = option(False, "accept any number of images without a label file as backgrounds")


@dataclass(frozen=True, kw_only=True)
class ValOptions(InferenceOptions, DataOptions):
    mode = "val"
    ignored = TRAINING | DRAWING | {"source", "save"}

    split: Literal["train", "val", "test"] = option("val", "the images to score")
    conf: float = option(0.001, "keep objects that score above this", 0, 1)
    batch: int = option(16, "images per pass on the torch engine; it never changes a result", 1)
    single_cls: bool = option(False, "score all classes as one")
    save_json: bool = option(False, "save predictions.json, in COCO's results format")
    plots: bool = option(True, "write report.html, and its figures as JSON and CSV")
    against: str | None = option(None, "another model, to compare with on the same images; or write model=a,b")


@dataclass(frozen=True, kw_only=True)
class CheckOptions(DataOptions, RunOptions):
    mode = "check"
    beside = ()

    task: Literal["detect", "segment", "pose", "obb", "classify"] | None = option(
        None, "what the labels must serve; classify for class folders, and else detect, if not given"
    )
    imgsz: int = option(640, "the size at which objects are measured", 32, MAX_IMAGE_SIZE)


@dataclass(frozen=True, kw_only=True)
class InfoOptions(Options):
    mode = "info"

    imgsz: int | None = option(None, "the input's side; the weights' training size if not given", 1, MAX_IMAGE_SIZE)


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(DataOptions, RunOptions):
    mode = "explain"
    beside = ("model", "source")

    data: str | None = option(None, "a dataset that holds the photo, to show how the model would learn from its labels")
    labels: str | None = option(None, "in place of data: the photo's YOLO label file, with the model's class numbers")
    imgsz: int | None = option(None, "the long side; the weights' training size if not given", 1, MAX_IMAGE_SIZE)
    conf: float = option(0.25, "keep objects that score above this", 0, 1)
    iou: float = option(0.7, "of two boxes of a class that overlap more than this, keep the better", 0, 1)

    def __post_init__(self) -> None:
        if self.data and self.labels:
            raise UsageError("data and labels both give the photo's labels. Give one of them.")


@dataclass(frozen=True, kw_only=True)
class DemoOptions(RunOptions):
    mode = "demo"
    beside = ()

    epochs: int = option(30, "passes over the drawn images", 1)
