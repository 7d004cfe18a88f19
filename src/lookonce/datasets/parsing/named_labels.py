"""What Pascal VOC, LabelMe and DOTA share: a label file for each image, whose classes are names."""

import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lookonce.datasets.dataset import name_key
from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Entry, Label, Layout, already_read
from lookonce.datasets.parsing.folders import natural_order, split_of, stem_of
from lookonce.geometry.types import Shape
from lookonce.support.documents import DocumentError

MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError)
# LabelMe's reserved labels, which its converters carry into other formats. Neither is a class.
IGNORE_NAME = "__ignore__"
BACKGROUND_NAMES = ("_background_", "__background__")


@dataclass
class Annotation:
    labels: list[Label]
    stated_shape: Shape | None = None


def finite_numbers(values: Any) -> list[float]:
    """Raises one of MALFORMED for anything else."""
    numbers = [float(value.replace(",", ".") if isinstance(value, str) else value) for value in values]
    if isinstance(values, str) or not all(abs(number) < 1e9 and math.isfinite(number) for number in numbers):
        raise ValueError("a number is out of range")
    return numbers


def stated_shape(height: Any, width: Any) -> Shape | None:
    """Labelling tools write 0, or nothing, where they could not tell."""
    try:
        rows, columns = map(round, finite_numbers([height, width]))
    except MALFORMED:
        return None
    return (rows, columns) if min(rows, columns) > 0 else None


def read_layout(
    format_name: str,
    root: Path,
    images: list[str],
    splits: dict[str, list[str]],
    label_files: list[str],
    parse: Callable[[str, Findings], Annotation],
    findings: Findings,
    stated_names: list[str] | None = None,
) -> Layout:
    """Parse every split, since class numbers come from all the names there are, unless `stated_names` gives them."""
    by_stem = defaultdict(list)
    for file in label_files:
        by_stem[stem_of(file)].append(file)
    paired = {image: _nearest(image, by_stem.get(stem_of(image), []), root) for image in images}
    strays = sorted(set(label_files) - set(paired.values()))
    suffix = os.path.splitext(label_files[0])[1]

    contents: dict[str, list[Entry]] = {}
    for split, members in splits.items():
        entries = contents[split] = []
        for image in members:
            if (label_file := paired[image]) is None:
                entries.append(Entry(image, None, f"{stem_of(image)}{suffix}"))
                continue
            try:
                annotation = parse(label_file, findings.about(split))
            except DocumentError as error:
                findings.about(split).unreadable(error)
                continue
            entries.append(Entry(image, annotation.labels, label_file, annotation.stated_shape))

    labels = [label for entries in contents.values() for entry in entries for label in entry.labels or []]
    for label in labels:  # macOS may store an accented letter in two parts
        label.category = unicodedata.normalize("NFC", str(label.category))
    found_names = {str(label.category) for label in labels if not label.crowd}
    names = stated_names or sorted(found_names, key=natural_order)
    # Exports may respell a name in their rows: Roboflow writes `small car` as `small-car`.
    numbers = {name_key(name): number for number, name in enumerate(names)}
    numbers |= {name: number for number, name in enumerate(names)}
    layout = Layout(format_name, names, {})
    for split, entries in contents.items():
        for entry in entries:
            entry.labels = entry.labels and _numbered(entry.labels, numbers, len(names), findings.about(split))
        own_strays = [file for file in strays if split_of(file, root) in (split, None)]
        layout.splits[split] = already_read(entries, own_strays)
    return layout


def _numbered(labels: list[Label], numbers: dict[str, int], class_count: int, findings: Findings) -> list[Label]:
    """Replace class names by their numbers. An ignore region becomes a crowd region of every class."""
    numbered = []
    for label in labels:
        name = str(label.category)
        if label.crowd:
            numbered += [replace(label, category=number) for number in range(class_count)]
        elif (number := numbers.get(name, numbers.get(name_key(name)))) is not None:
            label.category = number
            numbered.append(label)
        else:
            remedy = "Add it to `names`, or correct these rows."
            findings.add("error", f"the class `{name}` is not in `names`", label.place, remedy, "row")
    return numbered


def _nearest(image: str, candidates: list[str], root: Path) -> str | None:
    """Names may repeat across folders: `train/1.xml` is not the label of `val/1.jpg`, nor `a/1.xml` of `b/1.jpg`."""
    split, folders = split_of(image, root), set(image.split(os.sep)[:-1])
    candidates = [file for file in candidates if None in (split, split_of(file, root)) or split_of(file, root) == split]
    return min(candidates, key=lambda file: len(folders ^ set(file.split(os.sep)[:-1])), default=None)
