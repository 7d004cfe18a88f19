"""CVAT's XML 1.1: one file with every image's shapes, or with a video's tracks, in pixels."""

import re
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.cvat.reader import read_annotations
from lookonce.datasets.formats.cvat.writer import write_annotations
from lookonce.datasets.parsing.annotations import MODEL_LABELLED, Annotation
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.writable import Contents, WritableFormat


class Cvat(PerSplitFormat, WritableFormat):
    name = "CVAT"
    key = "cvat"
    suffix = ".xml"
    holds = frozenset({"polygons", "parts", "rotated", "masks", "keypoints", "class order"})

    def recognises(self, text: str) -> bool:
        return re.search(r"<annotations[\s>]", text) is not None

    def parse(self, file: str, findings: Findings) -> dict[str, Annotation]:
        return read_annotations(file, findings)

    def image_folder(self, split: str) -> str:
        return "images" if split == SINGLE_SPLIT else f"images/{split}"

    def write(self, contents: Contents) -> None:
        write_annotations(contents)

    def steps(self, folder: Path) -> list[str]:
        return [
            f"In CVAT, create a task. Under Labels, Raw, paste {folder / 'labels.json'}.",
            f"Add the files in {folder / 'images'}, and submit the task.",
            f"Choose Actions, Upload annotations, CVAT 1.1, and give {folder / 'annotations.xml'}.",
            f"Correct each image, and delete its tag `{MODEL_LABELLED}`.",
            "Choose Actions, Export task dataset, CVAT for images 1.1, with Save images. That zip file is a dataset.",
        ]
