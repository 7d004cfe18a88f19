"""The options of label and convert."""

from collections.abc import Mapping
from typing import Literal

from lookonce.errors import UsageError
from lookonce.options.modes import DataOptions, InferenceOptions
from lookonce.options.parsing import option, options_class
from lookonce.options.types import Classes, Converted, OptionalPath

_FORMATS = "yolo, coco, voc, labelme, cvat or label-studio"


@options_class()
class ConvertOptions(DataOptions):
    mode = "convert"
    other_arguments = ()

    out: OptionalPath = option(None, "the new dataset's folder, which must not exist or be empty")
    format: str = option("yolo", _FORMATS)
    task: Literal["detect", "segment", "pose", "obb"] | None = option(
        None, "write only this task's shapes; all that the format holds if not given"
    )
    rename: Converted[str | Mapping[str, str] | None, dict[str, str] | None] = option(
        None, 'new names, as in "{kitten: cat, puppy: dog}"; classes of one name are merged'
    )
    classes: Classes = option(None, "keep only these classes, by their old names or numbers", 0)
    drop: Classes = option(None, "leave these classes out", 0)
    splits: Converted[str | list[str] | None, tuple[Literal["train", "val", "test"], ...] | None] = option(
        None, "val, or val,test: make those that the data lacks, each from a fifth of the training images"
    )
    seed: int = option(0, "decides those splits", 0)
    reviewed: bool = option(False, "a person has checked the model-labelled images, so remove their mark")
    verbose: bool = option(True, "print what was written")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.out:
            raise UsageError("convert needs a folder to write to, such as out=new-dataset.")


@options_class()
class LabelOptions(InferenceOptions, DataOptions):
    mode = "label"
    other_arguments = ("model", "source")

    data: OptionalPath = option(None, "what is labelled already; the data that the model was trained on if not given")
    format: str = option("cvat", _FORMATS)
    count: int | None = option(None, "how many images to pick; all if not given", 1)
    out: OptionalPath = option(None, "the folder to write, which must not exist or be empty; a run folder if not given")
    suspects: bool = option(False, "in place of a source: the images of data whose labels the model contradicts")
    conf: Converted[float | Mapping[str, float] | None, float | dict[str, float] | None] = option(  # type: ignore[assignment]
        None, "label objects that score above this; each class's best threshold on data if not given", 0, 1
    )
    vid_stride: int = option(1, "use every nth frame of a video", 1)
