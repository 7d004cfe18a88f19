"""DOTA: a text file for each image, whose rows are four corners in pixels, a class name and a difficulty."""

import re
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label, enclosing_box
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.data_yaml import DataYaml
from lookonce.datasets.parsing.folders import files_under, label_folder
from lookonce.datasets.parsing.per_image import PerImageFormat
from lookonce.datasets.parsing.values import finite_numbers, parsing_row
from lookonce.support.documents import read_text

_HEADERS = ("imagesource:", "gsd:", "acquisition dates:")
_ROW = re.compile(r"^[ \t]*(?:[-\d.,]+[ \t]+){8}[^\W\d]", re.MULTILINE)


class Dota(PerImageFormat):
    name = "DOTA"
    suffix = ".txt"

    def recognises(self, text: str) -> bool:
        return text.startswith(_HEADERS) or self.holds_objects(text)

    def holds_objects(self, text: str) -> bool:
        return _ROW.search(text) is not None

    def parse(self, file: str, findings: Findings) -> Annotation:
        labels = []
        for number, line in enumerate(read_text(file).splitlines(), start=1):
            words = line.split()
            if not words or line.strip().lower().startswith(_HEADERS):
                continue
            place = f"{file}:{number}"
            with parsing_row(findings, place, line, "x1 y1 x2 y2 x3 y3 x4 y4 name difficulty"):
                labels.append(_label(words, place))
        return Annotation(labels)

    def label_files_for(self, data_yaml: DataYaml, nearby_files: list[str]) -> list[str]:
        """List the files in `labelTxt`, which Roboflow's export of rotated boxes has in place of `labels`."""
        if _label_folders(data_yaml, "labels"):
            return []
        files = [file for folder in _label_folders(data_yaml, "labelTxt") for file in files_under(folder)]
        return [file for file in files if file.lower().endswith(self.suffix)]


def _label(words: list[str], place: str) -> Label:
    difficulty = words.pop() if len(words) > 9 and words[-1].isdigit() else "0"
    if len(words) < 9:
        raise ValueError("the row has no class name")
    corners = finite_numbers(words[:8])
    name = " ".join(words[8:])
    return Label(place, name, enclosing_box(corners), [corners], rotated=True, difficult=difficulty != "0")


def _label_folders(data_yaml: DataYaml, name: str) -> list[Path]:
    """Return the existing folders of that name that mirror the splits' `images`."""
    locations = [location for found in data_yaml.locations.values() for location in found]
    folders = (label_folder(location, name) for location in locations)
    return [folder for folder in folders if folder and folder.is_dir()]
