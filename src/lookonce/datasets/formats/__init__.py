"""The dataset formats: one module each, and this registry."""

from lookonce.datasets.formats import class_folders, coco, dota, labelme, voc, yolo
from lookonce.datasets.parsing.format import DatasetFormat

# Messages list the formats in this order. It matters to recognition only between two equally good matches.
FORMATS: list[DatasetFormat] = [
    yolo.Yolo(),
    coco.Coco(),
    voc.PascalVoc(),
    labelme.LabelMe(),
    dota.Dota(),
    class_folders.ClassFolders(),
]


def defaults_last() -> list[DatasetFormat]:
    """Return the formats in the order to try them: those that must recognise a file, and then the defaults."""
    return sorted(FORMATS, key=lambda dataset_format: dataset_format.is_default)


def label_suffixes() -> tuple[str, ...]:
    """Return the suffixes of every format's label files."""
    return tuple(dict.fromkeys(dataset_format.suffix for dataset_format in FORMATS if dataset_format.suffix))


def export_advice() -> str:
    """Return the remedy for labels that cannot be read, which lists the formats that can."""
    names = [dataset_format.name for dataset_format in FORMATS if dataset_format.suffix]
    return f"Export the labels as {_join(names, 'or')}."


def data_yaml_advice() -> str:
    """Return a sentence that lists the formats whose labels are not found through a data.yaml."""
    names = [known.name for known in FORMATS if known.suffix and not known.takes_data_yaml]
    return f"{_join(names, 'and')} take no data.yaml."


def _join(names: list[str], conjunction: str) -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
