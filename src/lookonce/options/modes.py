"""The options of predict, track, val and the smaller commands, and those that several modes share."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from lookonce.errors import UsageError
from lookonce.options.parsing import Options, is_absent, option, options_class
from lookonce.options.shapes import read_shapes
from lookonce.options.types import (
    AnyPath,
    Classes,
    Converted,
    Device,
    Integers,
    OptionalPath,
    OptionalShapes,
    Thresholds,
)
from lookonce.options.ultralytics import DRAWING, TRAINING

Precision = Literal["auto", "fp32", "bf16", "fp16"]
MAX_IMAGE_SIZE = 16384
CFG_MEANING = "a YAML file of options, such as a run's args.yaml; those of the call come first"
_QUANTIZE = (
    dict.fromkeys(("8", "int8", "w8a8"), ("int8", True))
    | dict.fromkeys(("16", "fp16", "w16a16"), ("half", True))
    | dict.fromkeys(("32", "fp32", "w32a32"), ("half", False))
)


def expand_quantize(given: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the option `quantize` with the `half` or `int8` that it stands for."""
    others = dict(given)
    if (written := str(others.pop("quantize", None)).lower()) == "none":
        return others
    if written not in _QUANTIZE:
        raise UsageError(f"quantize={written} is not valid: it must be 8, 16 or 32.")
    name, value = _QUANTIZE[written]
    if others.get(name) is not None or (name == "half" and others.get("int8")):
        raise UsageError("quantize is another way to set half and int8. Give one of them.")
    return others | {name: value}


def _device_text(device: object) -> str:
    """Write a name, a number, a torch.device or a list of these as the command line does."""
    return ",".join(map(str, device)) if isinstance(device, list | tuple) else str(device)


def check_size(sides: tuple[int, ...] | None) -> None:
    """Check that `imgsz` has one side or two."""
    if sides is not None and len(sides) not in (1, 2):
        raise UsageError("imgsz takes one number, or two: height and width.")


@options_class()
class RunOptions(Options):
    """The options of every mode that writes a run folder."""

    project: OptionalPath = option(None, "the folder of runs; runs/TASK if not given")
    name: OptionalPath = option(None, "this run's folder in the project; the mode's name if not given")
    exist_ok: bool = option(False, "use that folder even if it exists, in place of a numbered new one")
    verbose: bool = option(True, "print results and progress")


@options_class()
class ComputeOptions(RunOptions):
    """The options that inference and training share."""

    device: Device = option(None, "cpu, a GPU's number, cuda or mps; a GPU if there is one")
    threads: int | None = option(None, "CPU threads; every core that the process may use if not given", 1)
    precision: Precision = option("auto", "auto takes 16 bits where the hardware has them")
    cfg: OptionalPath = option(None, CFG_MEANING)
    classes: Classes = option(None, "use only these classes, by number or name, as in person,car", 0)
    nms: bool | None = option(None, "False takes a YOLO26's one-to-one branches, which need no NMS")
    tile: int | None = option(
        None,
        "work on tiles of this side, at the image's own resolution; 0 for none; as in training if not given",
        0,
        MAX_IMAGE_SIZE,
    )

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        if str(given.get("tile")).lower() == "false":
            given = {**given, "tile": 0}
        if given.get("device") is not None:
            given = {**given, "device": _device_text(given["device"])}
        return super().typed(given)

    def __post_init__(self) -> None:
        if self.device is not None:
            object.__setattr__(self, "device", _device_text(self.device))
        super().__post_init__()


@options_class()
class InferenceOptions(ComputeOptions):
    """The options that predict, track and val share."""

    imgsz: Integers = option(
        None, "the long side, or height and width; the weights' training size if not given", 1, MAX_IMAGE_SIZE
    )
    conf: Thresholds = option(
        0.25, 'keep objects that score above this; by class, as in "{person: 0.4, default: 0.3}"', 0, 1
    )
    iou: float = option(0.7, "NMS drops a box whose IoU with a better one of its class is above this", 0, 1)
    max_det: int | None = option(None, "the most objects in an image; if not given, 300 in each image or tile", 1)
    agnostic_nms: bool = option(False, "apply NMS across classes, not within each")
    augment: bool = option(False, "also predict at two smaller sizes, one of them mirrored, and merge the objects")
    rect: bool = option(True, "pad only to the next multiple of the stride, not to the whole of imgsz")
    batch: int = option(1, "images per pass on the torch engine; it never changes a result", 1)
    engine: str = option("auto", "what runs the network: auto, openvino, onnxruntime or torch")
    half: bool | None = option(None, "True for 16 bits where the hardware has them, False for precision=fp32")
    quantize: int | str | None = option(None, "16 for half=True, or 32 for half=False")

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return super().typed(expand_quantize(given))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_size(self.imgsz)
        if self.half is not None and self.precision != "auto" and self.half == (self.precision == "fp32"):
            raise UsageError(f"half={self.half} contradicts precision={self.precision}. Give one of them.")

    @property
    def requested_precision(self) -> Precision:
        return "fp32" if self.half is False else self.precision


@options_class()
class RegionOptions(Options):
    """The parts of the picture that predict and track keep to."""

    roi: OptionalShapes = option(None, "keep only the objects whose centre is in this polygon, or in these zones")
    mask: OptionalShapes = option(None, "grey this polygon, or these zones, out before the model or anyone sees them")

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        shapes: dict[str, Any] = {}
        for name in ("line", "zone", "roi", "mask"):
            if name in cls.__dataclass_fields__ and not is_absent(given.get(name)):
                shapes[name] = read_shapes(name, given[name], shapes.get("zone"))
        return super().typed({**given, **shapes})


@options_class()
class CountingOptions(RegionOptions):
    """Where track counts. Coordinates are pixels or, if none is above 1.5, fractions of the frame."""

    line: OptionalShapes = option(
        None, 'count what crosses x1,y1,x2,y2, in pixels or fractions; several as "{gate: [...]}" or in a YAML file'
    )
    zone: OptionalShapes = option(
        None, "count and time what is in the polygon x1,y1,x2,y2,x3,y3,..., or between two corners; several as for line"
    )


@options_class()
class ImageOptions(RegionOptions, InferenceOptions):
    """The options of predict that apply to one image, which serve has too."""

    blur: Classes = option(None, "hide these classes, as in person,car, in every image that is saved or shown", 0)
    show_labels: bool = option(True, "draw class names")
    show_conf: bool = option(True, "draw scores")
    show_boxes: bool = option(True, "draw boxes")
    line_width: int | None = option(None, "in pixels; by the image's size if not given", 1)


@options_class()
class PredictOptions(ImageOptions):
    mode = "predict"
    other_arguments = ("model", "source", "stream")
    ignored = TRAINING | {"data", "split", "single_cls"}

    save: bool = option(False, "save each image or video with its objects drawn; on by default on the command line")
    save_frames: bool = option(False, "also save each frame of a video as an image")
    save_txt: bool = option(False, "save YOLO label files")
    save_conf: bool = option(False, "add the score to each saved label")
    save_crop: bool = option(False, "save each object as an image of its own")
    show: bool = option(False, "show each image in a window")
    vid_stride: int = option(1, "use every nth frame of a video", 1)
    embed: Integers = option(None, "in place of each result, return the mean of these layers' features, as embed does")
    stream_buffer: bool = option(False, "let up to 120 frames of a live source wait, in place of taking the newest")
    motion: bool = option(False, "for a fixed camera: run the network only around what has changed; an approximation")
    persist: bool = option(False, "take the frames as following those of the last call, for tracks, motion and blur")


@options_class()
class TrackOptions(CountingOptions, PredictOptions):
    mode = "track"

    conf: Thresholds = option(
        0.1, "detections above this reach the tracker; unless it is given, those below 0.25 only hold tracks", 0, 1
    )
    tracker: Converted[AnyPath, str] = option("tracktrack.yaml", "that, botsort.yaml, bytetrack.yaml, or your own file")
    save_mot: bool = option(False, "save the tracks in MOTChallenge's text format")
    # Not an option: the lowest `conf` that the caller gave, since objects above that must get ids.
    given_conf = 1.0

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        values = cls.typed(given)
        options = cls(**values)
        conf = values.get("conf", 1.0)
        lowest = min(conf.values(), default=1.0) if isinstance(conf, dict) else conf
        object.__setattr__(options, "given_conf", lowest)
        return options

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.embed:
            raise UsageError("An embedding has no objects to track. Use predict or embed.")


@options_class()
class ZonesOptions(CountingOptions, RunOptions):
    mode = "zones"
    other_arguments = ("source",)

    cfg: OptionalPath = option(None, CFG_MEANING)
    frame: int = option(1, "which frame of a video to draw on", 1)


@options_class()
class DataOptions(Options):
    """The options of every mode that reads a dataset."""

    data: OptionalPath = option(None, "a data.yaml, a label file, a dataset's folder or its zip; a,b joins two")
    backgrounds: bool = option(False, "accept any number of images without a label file as backgrounds")

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(given.get("data"), list | tuple):
            given = {**given, "data": ",".join(map(str, given["data"]))}
        return super().typed(given)


@options_class()
class ValOptions(InferenceOptions, DataOptions):
    mode = "val"
    ignored = TRAINING | DRAWING | {"source", "save"}

    split: Literal["train", "val", "test"] = option("val", "the images to score")
    conf: float = option(0.001, "keep objects that score above this", 0, 1)
    batch: int = option(16, "images per pass on the torch engine; it never changes a result", 1)
    single_cls: bool = option(False, "score all classes as one")
    save_json: bool = option(False, "save predictions.json, in COCO's results format")
    plots: bool = option(True, "write report.html, and its figures as JSON and CSV")
    against: OptionalPath = option(None, "another model, to compare with on the same images; or write model=a,b")


@options_class()
class CheckOptions(DataOptions, RunOptions):
    mode = "check"
    other_arguments = ()

    task: Literal["detect", "segment", "pose", "obb", "classify"] | None = option(
        None, "what the labels must serve; classify for class folders, and else detect, if not given"
    )
    imgsz: int = option(640, "the size at which objects are measured", 32, MAX_IMAGE_SIZE)


@options_class()
class ChecksOptions(Options):
    mode = "checks"
    other_arguments = ()


@options_class()
class InfoOptions(Options):
    mode = "info"

    imgsz: int | None = option(None, "the input's side; the weights' training size if not given", 1, MAX_IMAGE_SIZE)


@options_class()
class ExplainOptions(DataOptions, RunOptions):
    mode = "explain"
    other_arguments = ("model", "source")

    data: OptionalPath = option(
        None, "a dataset that holds the image, to show how the model would learn from its labels"
    )
    labels: OptionalPath = option(None, "in place of data: the image's YOLO label file, with the model's class numbers")
    imgsz: int | None = option(None, "the long side; the weights' training size if not given", 1, MAX_IMAGE_SIZE)
    conf: float = option(0.25, "keep objects that score above this", 0, 1)
    iou: float = option(0.7, "NMS drops a box whose IoU with a better one of its class is above this", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data and self.labels:
            raise UsageError("data and labels both give the image's labels. Give one of them.")


@options_class()
class DemoOptions(RunOptions):
    mode = "demo"
    other_arguments = ()

    epochs: int = option(30, "passes over the drawn images", 1)
