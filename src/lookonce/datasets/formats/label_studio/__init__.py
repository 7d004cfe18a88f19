"""Label Studio's JSON: a list of tasks, each an image with regions in percent of its sides."""

import re
import shlex
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.label_studio.reader import read_tasks
from lookonce.datasets.formats.label_studio.writer import write_tasks
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.writable import Contents, WritableFormat


class LabelStudio(PerSplitFormat, WritableFormat):
    name = "Label Studio"
    key = "label-studio"
    suffix = ".json"
    in_fractions = True
    holds = frozenset({"polygons", "parts", "rotated", "keypoints", "class order"})
    needs_web_images = True

    def recognises(self, text: str) -> bool:
        is_tasks = re.search(r'"data"\s*:\s*\{', text) and re.search(r'"(annotations|predictions|completions)"', text)
        return text.lstrip().startswith("[") and bool(is_tasks or '"original_width"' in text)

    def parse(self, file: str, findings: Findings) -> dict[str, Annotation]:
        return read_tasks(file, findings)

    def image_folder(self, split: str) -> str:
        return "images" if split == SINGLE_SPLIT else f"images/{split}"

    def write(self, contents: Contents) -> None:
        write_tasks(contents)

    def steps(self, folder: Path) -> list[str]:
        root = f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(folder.absolute()))}"
        return [
            f"Run: LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true {root} label-studio",
            f"Create a project. Under Labeling Setup, Custom template, paste {folder / 'config.xml'}.",
            f"Under Settings, Cloud Storage, add Local files at {folder.absolute() / 'images'}. Do not sync it.",
            f"Import {folder / 'tasks.json'}. Correct each task, and submit it.",
            f"Export as JSON, and save it as {folder / 'corrected.json'}. That file is a dataset.",
        ]
