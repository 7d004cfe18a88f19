"""Choosing the registered format that a file or folder is in."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats import FORMATS, defaults_last, export_advice, label_suffixes
from lookonce.datasets.layout import Layout
from lookonce.datasets.parsing.data_yaml import DataYaml, describes_data, read_settings
from lookonce.datasets.parsing.folders import DatasetFolder, files_under, images_among, stem_of
from lookonce.datasets.parsing.format import DatasetFormat
from lookonce.datasets.parsing.per_image import PairedFormat
from lookonce.datasets.parsing.per_split import ListingFormat
from lookonce.datasets.unsupported import refuse_unsupported_labels
from lookonce.errors import DataError
from lookonce.support.documents import DocumentError, read_text

_YAML_SUFFIXES = (".yaml", ".yml")


def recognise(source: Path, task: str, findings: Findings) -> Layout:
    """Open a data.yaml, a label file or a folder in the format that it has."""
    if source.is_dir():
        return _recognise_folder(source, task, findings)
    if source.suffix.lower() in _YAML_SUFFIXES:
        return _open_yaml(source, task, findings)
    listing_formats = _listing_formats()
    for candidate in listing_formats:
        if source.name.lower().endswith(candidate.suffix) and (layout := candidate.open_file(source, findings)):
            return layout
    formats = ", ".join(dict.fromkeys(candidate.name for candidate in listing_formats))
    raise DataError(f"{source} is not a dataset. Give its folder, a zip of that, a data.yaml, or a file of: {formats}.")


def recognise_nearby(path: Path, task: str, nearby_files: list[str], findings: Findings) -> Layout | None:
    """Open a data.yaml with the labels among `nearby_files`, if a format other than the default recognises them."""
    data_yaml = DataYaml(path, task, label_suffixes(), findings)
    others = [candidate for candidate in defaults_last() if not candidate.is_default]
    return _first_to_open(others, data_yaml, nearby_files, findings)


def _listing_formats() -> list[ListingFormat]:
    return [candidate for candidate in defaults_last() if isinstance(candidate, ListingFormat)]


def _paired_formats() -> list[PairedFormat]:
    return [candidate for candidate in defaults_last() if isinstance(candidate, PairedFormat)]


def _open_yaml(path: Path, task: str, findings: Findings) -> Layout:
    data_yaml = DataYaml(path, task, label_suffixes(), findings)
    layout = _first_to_open(defaults_last(), data_yaml, [], findings)
    assert layout is not None, "YOLO opens every data.yaml"
    return layout


def _first_to_open(
    candidates: list[DatasetFormat], data_yaml: DataYaml, nearby_files: list[str], findings: Findings
) -> Layout | None:
    for candidate in candidates:
        if candidate.takes_data_yaml and (layout := candidate.open_yaml(data_yaml, nearby_files, findings)):
            layout.grey = data_yaml.grey
            layout.data_yaml = data_yaml.path
            return layout
    return None


def _recognise_folder(root: Path, task: str, findings: Findings) -> Layout:
    # The top first, which spares walking a large dataset twice. An archive often unpacks into one more folder.
    if path := _find_data_yaml(root, map(str, sorted(root.iterdir()))):
        return _open_yaml(path, task, findings)
    files = files_under(root)
    if path := _find_data_yaml(root, files):
        findings.add("note", f"the dataset is the one that {path} describes")
        return _open_yaml(path, task, findings)

    images = images_among(files, label_suffixes(), findings)
    if not images:
        raise DataError(f"The folder {root} holds no images. Give the folder that holds both images and labels.")
    return _open_folder(DatasetFolder(root, files, images, task), findings)


def _find_data_yaml(root: Path, files: Iterable[str]) -> Path | None:
    """Return the YAML file that describes a dataset: one named `data`, or else one with splits and classes."""
    paths = [Path(file) for file in files if file.lower().endswith(_YAML_SUFFIXES)]
    paths = [path for path in paths if not path.name.startswith(".")]
    found = [path for path in paths if path.stem.lower() == "data"] or list(filter(_has_splits_and_classes, paths))
    if len(found) > 1:
        listed = ", ".join(str(path.relative_to(root)) for path in found)
        raise DataError(f"{root} holds several datasets: {listed}. Pass one of them as data.")
    return found[0] if found else None


def _has_splits_and_classes(path: Path) -> bool:
    try:
        settings = read_settings(path)
    except DocumentError:  # it may have nothing to do with the dataset
        return False
    return describes_data(settings) and ("names" in settings or "nc" in settings)


def _open_folder(folder: DatasetFolder, findings: Findings) -> Layout:
    """Open a folder that has no data.yaml, in the format that its files point to."""
    paired_formats = _format_of_each_suffix(folder)
    likeliest = max(paired_formats, key=lambda candidate: folder.label_counts(candidate.suffix))
    has_paired_files = bool(folder.paired_files(likeliest.suffix))

    # Files that only share the default format's suffix may be a listing format's, one for each image.
    is_sure = has_paired_files and (
        likeliest.suffix == ".txt" or likeliest.recognises_any(folder.paired_files(likeliest.suffix))
    )
    for listing in sorted(_listing_formats(), key=lambda candidate: not candidate.outranks_paired_files):
        may_be_read = listing.outranks_paired_files or not (is_sure or folder.task == "classify")
        if may_be_read and (layout := listing.open_folder(folder, findings)):
            others = [candidate for candidate in paired_formats if candidate.suffix != listing.suffix]
            _mention_unread_files(listing, others, folder, findings)
            return layout
    if not has_paired_files and (layout := _open_without_labels(folder, likeliest, findings)):
        return layout

    # Where no label file has an image's name, the format that most files have gives the most helpful errors.
    layout = likeliest.open_folder(folder, findings)
    others = [candidate for candidate in paired_formats if candidate is not likeliest]
    _mention_unread_files(likeliest, others, folder, findings)
    _require_one_format(likeliest, others, folder, findings)
    return layout


def _format_of_each_suffix(folder: DatasetFolder) -> list[PairedFormat]:
    """Return, for each suffix, the format that recognises the files named after images, or else the default one."""
    by_suffix: dict[str, PairedFormat] = {}
    for candidate in _paired_formats():
        if candidate.suffix in by_suffix:
            continue
        if candidate.is_default or candidate.recognises_any(folder.paired_files(candidate.suffix)):
            by_suffix[candidate.suffix] = candidate
    suffixes = dict.fromkeys(known.suffix for known in FORMATS if isinstance(known, PairedFormat))  # to break ties
    return [by_suffix[suffix] for suffix in suffixes if suffix in by_suffix]


def _open_without_labels(folder: DatasetFolder, likeliest: PairedFormat, findings: Findings) -> Layout | None:
    """Open a folder in a format that has no label files, unless it has labels that cannot be read."""
    if folder.task != "classify":
        refuse_unsupported_labels([file for file in folder.files if file.lower().endswith(".txt")], folder.images)
    for candidate in defaults_last():
        if not candidate.suffix and (layout := candidate.open_folder(folder, findings)):
            return layout
    refuse_unsupported_labels(folder.files, folder.images)  # only now, since class folders may have a table beside them
    # One XML or JSON file probably holds all the labels. One text file may be anything.
    label_files = folder.label_files(likeliest.suffix)
    if likeliest.suffix != ".txt" and len(label_files) == 1:
        raise DocumentError(label_files[0], "this is not a format of labels that lookonce reads", export_advice())
    return None


def _mention_unread_files(
    chosen: DatasetFormat, others: list[PairedFormat], folder: DatasetFolder, findings: Findings
) -> None:
    """Warn of label files in other formats, which have the names of images but are not read."""
    remedy = "If those are the labels that you mean, give them a folder of their own, or a data.yaml."
    for other in others:
        cause = f"the labels are read as {chosen.name}, and not from {other.suffix} files"
        for file in folder.paired_files(other.suffix):
            findings.add("warning", cause, file, remedy, "file")


def _require_one_format(
    chosen: PairedFormat, others: list[PairedFormat], folder: DatasetFolder, findings: Findings
) -> None:
    """Report images that are labelled only in another format, since they would be trained on as backgrounds."""
    labelled = set(map(stem_of, folder.paired_files(chosen.suffix)))
    cause = f"most labels are {chosen.name}, but some images are labelled only in another format"
    for other in others:
        for file in folder.paired_files(other.suffix):
            if stem_of(file) not in labelled and _holds_objects(file):
                findings.add("error", cause, file, f"Save these as {chosen.name} too.", "file")


def _holds_objects(file: str) -> bool:
    with suppress(DocumentError):
        text = read_text(file)
        candidates = [known for known in _paired_formats() if file.lower().endswith(known.suffix)]
        return any(candidate.holds_objects(text) for candidate in candidates)
    return False
