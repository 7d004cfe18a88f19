"""CreateML: a JSON list of images, each with boxes that are a centre and a size in pixels."""

import re

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.annotations import Annotation
from lookonce.datasets.parsing.per_split import PerSplitFormat
from lookonce.datasets.parsing.values import class_name, finite_numbers
from lookonce.support.documents import read_json


class CreateMl(PerSplitFormat):
    name = "CreateML"
    suffix = ".json"

    def recognises(self, text: str) -> bool:
        has_keys = re.search(r'"image(filename)?"\s*:\s*"', text) and re.search(r'"annotations?"\s*:\s*\[', text)
        return text.lstrip().startswith("[") and bool(has_keys) and not re.search(r'"data"\s*:', text)

    def parse(self, file: str, findings: Findings) -> dict[str, Annotation]:
        annotations: dict[str, Annotation] = {}
        for entry in read_json(file):
            image = entry.get("imagefilename") or entry["image"]
            labels = annotations.setdefault(image, Annotation()).labels
            for number, shape in enumerate(entry["annotation" if "annotation" in entry else "annotations"], start=1):
                x, y, width, height = finite_numbers(
                    [shape["coordinates"][key] for key in ("x", "y", "width", "height")]
                )
                box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
                labels.append(Label(f"{file}: {image}, box {number}", class_name(shape["label"]), box))
        return annotations
