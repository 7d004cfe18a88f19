"""Telling which format a file or folder is in."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats import class_folders, dota, labelme, voc
from lookonce.datasets.formats.coco import reader as coco
from lookonce.datasets.formats.yolo import reader as yolo
from lookonce.datasets.layout import Layout
from lookonce.datasets.parsing import data_yaml
from lookonce.datasets.parsing.folders import (
    files_under,
    group_by_split,
    images_among,
    is_label_file,
    mention_unlisted,
    stem_of,
)
from lookonce.datasets.parsing.named_labels import Annotation, read_layout
from lookonce.datasets.unsupported import refuse_unread_labels
from lookonce.errors import DataError
from lookonce.support.documents import DocumentError, read_text

_YAML = (".yaml", ".yml")
_SNIFFED_FILES = 20
_HAS_OBJECTS = re.compile(r'<bndbox|"points"|\A\s*[\d.]+([ \t]+-?[\d.]+){4}')  # VOC, LabelMe, YOLO or DOTA


def recognise(source: Path, task: str, findings: Findings) -> Layout:
    if source.is_dir():
        return _recognise_folder(source, task, findings)
    if source.suffix.lower() in _YAML:
        return data_yaml.open_yaml(source, findings)
    if source.suffix.lower() == ".json":
        return coco.open_file(source, findings)
    raise DataError(f"{source} is not a dataset. Give a data.yaml, a COCO JSON, or the dataset's folder.")


def _settings_file(root: Path, files: list[Path]) -> Path | None:
    """The one among them that describes a dataset. A broken data.yaml is an error; any other may be unrelated."""
    found = [path for path in files if path.stem.lower() == "data"]
    for path in [] if found else files:
        with suppress(DocumentError):
            settings = data_yaml.read_settings(path)
            found += [path] if data_yaml.describes_data(settings) and {"names", "nc"} & settings.keys() else []
    if len(found) > 1:
        listed = ", ".join(str(path.relative_to(root)) for path in found)
        raise DataError(f"{root} holds several datasets: {listed}. Pass one of them as data.")
    return found[0] if found else None


def _recognise_folder(root: Path, task: str, findings: Findings) -> Layout:
    # The top first, which spares walking a large dataset twice. An archive often unpacks into one more folder.
    if settings := _settings_file(root, _yaml_files(str(path) for path in sorted(root.iterdir()))):
        return data_yaml.open_yaml(settings, findings)
    files = files_under(root)
    if settings := _settings_file(root, _yaml_files(files)):
        findings.add("note", f"the dataset is the one that {settings} describes")
        return data_yaml.open_yaml(settings, findings)

    images = images_among(files, findings)
    if not images:
        raise DataError(f"The folder {root} holds no images. Give the folder that holds both images and labels.")
    stems = set(map(stem_of, images))
    labels = {
        suffix: [file for file in files if is_label_file(file, suffix, stems)] for suffix in (".txt", ".xml", ".json")
    }
    paired = {suffix: [file for file in found if stem_of(file) in stems] for suffix, found in labels.items()}

    if not paired[".json"]:
        documents = [Path(file) for file in files if file.lower().endswith(".json")]
        if chosen := coco.choose_files(documents, root, task, findings):
            _mention_others("COCO", paired, findings)
            listed = {name for _, content in chosen.values() for name in coco.image_names(content)}
            mention_unlisted(images, {image for image in images if os.path.basename(image) in listed}, findings)
            return coco.open_files(chosen, findings)

    def named(format_name: str, parse: Callable[[str, Findings], Annotation]) -> Layout:
        splits = group_by_split(images, root, findings)
        return read_layout(format_name, root, images, splits, labels[suffix], parse, findings)

    # Where no label has an image's name, the kind that there is most of gives the most helpful errors.
    suffix = max(labels, key=lambda suffix: (len(paired[suffix]), len(labels[suffix])))
    if not paired[suffix] and task != "classify":
        refuse_unread_labels(files, images)
    if not paired[suffix] and (layout := class_folders.open_folder(root, images, findings)):
        return layout
    if suffix != ".txt" and not paired[suffix] and len(labels[suffix]) == 1:
        remedy = "Export the labels as YOLO, COCO, Pascal VOC, LabelMe or DOTA."
        raise DocumentError(labels[suffix][0], "this is not a format of labels that lookonce reads", remedy)
    if suffix == ".xml":
        layout = voc.open_folder(root, files, images, labels[suffix], findings)
    elif suffix == ".json":
        layout = named("LabelMe", labelme.parse)
    elif _holds_dota(paired[suffix]):
        layout = named("DOTA", dota.parse)
    else:
        layout = yolo.open_folder(root, files, images, findings)
    _mention_others(layout.format, {other: found for other, found in paired.items() if other != suffix}, findings)
    _require_one_format(layout.format, paired, suffix, findings)
    return layout


def _yaml_files(files: Iterable[str]) -> list[Path]:
    return [Path(file) for file in files if file.lower().endswith(_YAML) and not Path(file).name.startswith(".")]


def _holds_dota(files: list[str]) -> bool:
    for file in files[:_SNIFFED_FILES]:
        with suppress(DocumentError):  # reported when the file is read for its labels
            if dota.is_dota(read_text(file)):
                return True
    return False


def _require_one_format(format_name: str, paired: dict[str, list[str]], suffix: str, findings: Findings) -> None:
    """Report images that are labelled only in another format, since they would be trained on as backgrounds."""
    labelled = set(map(stem_of, paired[suffix]))
    for file in (file for found in paired.values() for file in found if stem_of(file) not in labelled):
        with suppress(DocumentError):
            if _HAS_OBJECTS.search(read_text(file)):
                cause = f"most labels are {format_name}, but some images are labelled only in another format"
                findings.add("error", cause, file, f"Save these as {format_name} too.", "file")


def _mention_others(format_name: str, others: dict[str, list[str]], findings: Findings) -> None:
    for suffix, files in others.items():
        for file in files:
            remedy = "If those are the labels that you mean, give them a folder of their own, or a data.yaml."
            findings.add(
                "warning", f"the labels are read as {format_name}, and not from {suffix} files", file, remedy, "file"
            )
