"""One image's parsed labels, and the numbering of classes in formats that name them."""

import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field, replace

from lookonce.datasets.dataset import name_key
from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import Entry, Label
from lookonce.datasets.parsing.folders import natural_order
from lookonce.geometry.types import Shape

# LabelMe's reserved labels, which its converters carry into other formats. Neither is a class.
IGNORE_NAME = "__ignore__"
BACKGROUND_NAMES = ("_background_", "__background__")
MODEL_LABELLED = "model-labelled"  # the mark on an image whose labels no person has checked
NAMELESS_CLASS = "object"  # where a format's labels have no class


@dataclass
class Annotation:
    """The labels of one image, each with a class name as its category."""

    labels: list[Label] = field(default_factory=list)
    stated_shape: Shape | None = None  # the image's height and width, if the file gives them
    unreviewed: bool = False  # as on `Entry`, like the next three
    split: str | None = None
    classes: tuple[str, ...] = ()
    points: tuple[str, ...] = ()

    def entry(self, image: str, file: str) -> Entry:
        return Entry(
            image, self.labels, file, self.stated_shape, None, self.unreviewed, self.split, self.classes, self.points
        )


def number_classes(splits: dict[str, list[Entry]], stated_names: list[str] | None, findings: Findings) -> list[str]:
    """Replace the class names in all labels by numbers, and return the names in that order.

    The order is that of `stated_names`. Without them, the classes that the files declare come first, and then the
    others that the labels use, in natural order.
    """
    found_names = set()
    for entries in splits.values():
        for entry in entries:
            for label in entry.labels or []:
                # macOS may store an accented letter in two parts.
                label.category = unicodedata.normalize("NFC", str(label.category))
                if not label.crowd:
                    found_names.add(label.category)
    declarations = dict.fromkeys(entry.classes for entries in splits.values() for entry in entries)
    declared = [unicodedata.normalize("NFC", name) for classes in declarations for name in classes]
    names = stated_names or list(dict.fromkeys([*declared, *sorted(found_names, key=natural_order)]))
    spellings = defaultdict(list)
    for name in names if stated_names is None else ():
        spellings[name_key(name)].append(name)
    for alike in (own for own in spellings.values() if len(own) > 1):
        remedy = "They count as different classes. If they are one, merge them: lookonce convert rename=..."
        findings.add("warning", "class names differ only in their spelling", " and ".join(alike), remedy)

    # Exports may respell a name in their rows: Roboflow writes `small car` as `small-car`.
    numbers = {name_key(name): number for number, name in enumerate(names)}
    numbers |= {name: number for number, name in enumerate(names)}
    for split, entries in splits.items():
        for entry in entries:
            if entry.labels:
                entry.labels = _numbered(entry.labels, numbers, len(names), findings.about(split))
    return names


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
