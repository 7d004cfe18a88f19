"""The one in-memory dataset, whatever format it was read from."""

import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from lookonce.datasets.findings import Findings
from lookonce.geometry.instances import Instances
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.types import Shape
from lookonce.media.images import read_image
from lookonce.media.loaded import LoadedImage

ANY_TASK = "any"  # in place of a task, to read every shape that the labels have
ONE_CLASS = ("item",)  # the names under `single_cls`


@dataclass(frozen=True, slots=True)
class Sample:
    """One image of a dataset with its checked labels. The pixels are read on demand."""

    path: str
    shape: Shape  # of the pixels that the labels were made on
    objects: Instances  # in those pixels
    upright: bool = True  # False where the labels were made without the EXIF orientation
    image_id: int | str | None = None  # COCO's
    label_file: str = ""
    grey: bool = False  # whether colour is dropped, as `channels: 1` asks
    unreviewed: bool = False  # whether a model made the labels, and no person has checked them

    def read(self) -> LoadedImage:
        """Decode the image, in the orientation that its labels were made in."""
        pixels, shape = read_image(self.path, upright=self.upright)
        if self.grey:
            pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
        return LoadedImage(self.path, pixels, shape)


@dataclass(frozen=True)
class Dataset:
    """The classes and the samples of a dataset, with what reading it found."""

    source: Path
    format: str
    task: str  # what the labels were checked for
    names: tuple[str, ...]
    splits: dict[str, list[Sample]]  # those that were read
    split_names: tuple[str, ...]  # all that there are
    findings: Findings
    has_names: bool = True  # False where the names are only the class numbers
    category_ids: dict[str, dict[int, int]] = field(default_factory=dict)  # for COCO: by split, class to category
    keypoints: KeypointScheme | None = None

    def narrowed(self, classes: tuple[int, ...] | None, single_class: bool) -> "Dataset":
        """Return a copy with the labels of only some classes, or with all classes as one."""

        def narrow(sample: Sample) -> Sample:
            objects = sample.objects if classes is None else sample.objects[np.isin(sample.objects.classes, classes)]
            if single_class:
                objects = replace(objects, classes=np.zeros_like(objects.classes))
            return replace(sample, objects=objects)

        if classes is None and not single_class:
            return self
        splits = {name: list(map(narrow, samples)) for name, samples in self.splits.items()}
        if self.task == "classify":  # where an image without its label is not a background
            splits = {name: [sample for sample in samples if len(sample.objects)] for name, samples in splits.items()}
        names = ONE_CLASS if single_class and len(self.names) > 1 else self.names
        return replace(self, splits=splits, names=names)


def name_key(name: str) -> str:
    """Return a key under which class names match across case, Unicode forms, spaces, hyphens and underscores."""
    folded = unicodedata.normalize("NFC", name.casefold())
    return " ".join(folded.replace("_", " ").replace("-", " ").split())
