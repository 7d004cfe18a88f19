"""The dataset formats: one module each, and this registry."""

from lookonce.datasets.formats import (
    box_table,
    class_folders,
    coco,
    createml,
    cvat,
    dota,
    keras_yolo,
    kitti,
    label_studio,
    labelme,
    mask_images,
    via,
    visdrone,
    voc,
    yolo,
)
from lookonce.datasets.parsing.format import DatasetFormat
from lookonce.datasets.parsing.writable import WritableFormat
from lookonce.errors import UsageError, did_you_mean

# Messages list the formats in this order. It matters to recognition only between two equally good matches.
FORMATS: list[DatasetFormat] = [
    yolo.Yolo(),
    coco.Coco(),
    voc.PascalVoc(),
    labelme.LabelMe(),
    cvat.Cvat(),
    label_studio.LabelStudio(),
    via.Via(),
    via.ViaTable(),
    createml.CreateMl(),
    dota.Dota(),
    kitti.Kitti(),
    visdrone.VisDrone(),
    keras_yolo.KerasYolo(),
    box_table.BoxTable(),
    mask_images.MaskImages(),
    class_folders.ClassFolders(),
]


def defaults_last() -> list[DatasetFormat]:
    """Return the formats in the order to try them: those that must recognise a file, and then the defaults."""
    return sorted(FORMATS, key=lambda dataset_format: dataset_format.is_default)


def writer_named(key: str) -> WritableFormat:
    """Return the format that `format=` names."""
    writers = {known.key: known for known in FORMATS if isinstance(known, WritableFormat)}
    if (written := key.lower().replace("_", "-")) not in writers:
        raise UsageError(f"format={key} is not one of {', '.join(writers)}.{did_you_mean(written, writers)}")
    return writers[written]


def label_suffixes() -> tuple[str, ...]:
    """Return the suffixes of every format's label files."""
    return tuple(dict.fromkeys(dataset_format.suffix for dataset_format in FORMATS if dataset_format.suffix))


def export_advice() -> str:
    """Return the remedy for labels that cannot be read, which lists the commonest formats that can."""
    names = [known.name for known in FORMATS if isinstance(known, WritableFormat)]
    return f"Export the labels as {_join(names, 'or')}."


def data_yaml_advice() -> str:
    """Return a sentence that lists the formats whose labels are not found through a data.yaml."""
    names = [known.name for known in FORMATS if known.suffix and not known.takes_data_yaml]
    return f"{_join(names, 'and')} take no data.yaml."


def _join(names: list[str], conjunction: str) -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
