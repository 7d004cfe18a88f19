"""`data.yaml`: the class names, and where each split's images are."""

import os
import re
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats import dota
from lookonce.datasets.formats.yolo import reader as yolo
from lookonce.datasets.layout import MAX_CLASSES, Layout, SplitContent
from lookonce.datasets.parsing.folders import files_under, images_among, in_split_order, split_named
from lookonce.datasets.parsing.locations import Locator
from lookonce.datasets.parsing.named_labels import MALFORMED, finite_numbers, read_layout
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.media.images import is_image_name
from lookonce.support.documents import MAX_YAML_BYTES, DocumentError, parse_yaml, read_text

_NOTHING = ("", "null", "Null", "NULL", "~", "None")
# A path's key, with the lines of its list. In double quotes, YAML would read the `\t` of `images\train` as a tab.
_PATH_ENTRY = re.compile(r"^(?:path|train|val|test)\w*[ \t]*:.*(?:\n[ \t]*-.*)*", re.MULTILINE | re.IGNORECASE)
_SEPARATOR = re.compile(r"\\\\|\\(?!u[0-9A-Fa-f]{4}|U[0-9A-F]{8}|x[89A-F][0-9A-F]|\r?$)", re.MULTILINE)


def read_settings(path: Path) -> dict[str, Any]:
    text = _PATH_ENTRY.sub(lambda entry: _SEPARATOR.sub("/", entry[0]), read_text(path, MAX_YAML_BYTES))
    content = parse_yaml(text, path, typed=False)
    return {key: value for key, value in content.items() if value not in _NOTHING} if isinstance(content, dict) else {}


def describes_data(settings: dict[str, Any]) -> bool:
    return any(map(split_named, settings))


def _split_keys(settings: dict[str, Any], path: Path, findings: Findings) -> dict[str, str]:
    """For each split, the key that it is written under. The plainest wins: `val` before `val_labels`."""
    keys: dict[str, str] = {}
    for key in sorted((key for key in settings if settings[key]), key=len):
        if (split := split_named(key)) and keys.setdefault(split, key) != key:
            findings.add(
                "warning", f"`{key}` is passed over, since `{keys[split]}` names that split", path, "Keep one."
            )
    for key in settings.keys() - keys.values():
        if not split_named(key) and (
            near := get_close_matches(key, {"train", "val", "test"} - keys.keys(), cutoff=0.75)
        ):
            findings.add("error", f"`{key}` is not the name of a split", path, f"Did you mean `{near[0]}`?")
    return in_split_order(keys)


def open_yaml(path: Path, findings: Findings) -> Layout:
    settings = read_settings(path)
    if not describes_data(settings):
        remedy = "Write lines such as `train: images/train`, `val: images/val` and `names: [cat, dog]`."
        raise DocumentError(path, "this does not say where the images are", remedy)
    keypoints, grey = _keypoint_scheme(settings, path), _is_grey(settings, path)
    names, (count, *_) = _names(settings, path), _whole_numbers(settings, "nc", path) or (None,)
    if count is not None and count > MAX_CLASSES:
        raise DocumentError(path, f"`nc` is beyond the limit of {MAX_CLASSES:,} classes", "Correct it.")
    if names is not None and count not in (None, len(names)):
        findings.add("error", f"`nc` is {count}, but `names` has {len(names)}", path, "Correct one, or remove `nc`.")
    if grey:
        findings.add("note", "the images are read in grey, as `channels: 1` asks")

    locator = Locator(path, "".join(_paths(settings, "path", path)), roboflow="roboflow" in settings)
    locations = _split_locations(settings, path, locator, findings)

    def images_of(split: str) -> list[str]:
        about = findings.about(split)
        images = [image for location in locations[split] for image in _images_at(location, locator, about)]
        if not images and "download" in settings:
            about.add("note", "the file's download script is never run", remedy="Fetch the data yourself.")
        return list(dict.fromkeys(images))

    def read_split(split: str) -> SplitContent:
        shape = (keypoints.count, keypoints.dimensions) if keypoints else None
        return yolo.read_split(images_of(split), shape, findings.about(split), names)

    if label_files := _dota_files([location for found in locations.values() for location in found]):
        members = {split: images_of(split) for split in locations}
        images = [image for found in members.values() for image in found]
        layout = read_layout("DOTA", path.parent, images, members, label_files, dota.parse, findings, names)
    else:
        splits = {split: partial(read_split, split) for split in locations}
        layout = Layout("YOLO", names, dict(splits), in_fractions=True, keypoints=keypoints, stated_classes=count)
    layout.grey = grey
    return layout


def _split_locations(
    settings: dict[str, Any], path: Path, locator: Locator, findings: Findings
) -> dict[str, list[Path]]:
    """Find each split's folders and lists. A `val` that only repeats `train` is no split."""
    locations = {}
    for split, key in _split_keys(settings, path, findings).items():
        found = [locator.split_location(written, key, findings.about(split)) for written in _paths(settings, key, path)]
        locations[split] = [location for location in found if location]
    train, val = (set(map(os.path.realpath, locations.get(split, []))) for split in ("train", "val"))
    if train and train == val and not findings.about("val").has_errors:
        remedy = "To train on all the images and score those same ones, pass split=train."
        findings.add("note", "`val` repeats `train`, so the data is taken to have no validation split", remedy=remedy)
        del locations["val"]
    return locations


def _dota_files(locations: list[Path]) -> list[str]:
    """List the label files in `labelTxt`, where Roboflow's export of rotated boxes has them in place of `labels`."""

    def existing(name: str) -> list[Path]:
        folders = (yolo.label_folder(location, name) for location in locations)
        return [folder for folder in folders if folder and folder.is_dir()]

    folders = [] if existing("labels") else existing("labelTxt")
    return [file for folder in folders for file in files_under(folder) if file.lower().endswith(".txt")]


def _is_grey(settings: dict[str, Any], path: Path) -> bool:
    channels = _whole_numbers(settings, "channels", path) or (3,)
    if channels not in ((1,), (3,)):
        cause = f"`channels` is {settings['channels']}, but only images of 1 or 3 channels can be read"
        raise DocumentError(path, cause, "Save the three bands that matter as RGB images, and remove `channels`.")
    return channels == (1,)


def _keypoint_scheme(settings: dict[str, Any], path: Path) -> KeypointScheme | None:
    if (shape := _whole_numbers(settings, "kpt_shape", path)) is None:
        return None
    flip_index = _whole_numbers(settings, "flip_idx", path) if settings.get("flip_idx") else None
    try:
        sigmas = tuple(finite_numbers(settings.get("kpt_oks_sigmas", [])))
        skeleton = tuple((int(first), int(second)) for first, second in settings.get("skeleton", []))
    except MALFORMED:
        cause = "`kpt_oks_sigmas` is not a list of numbers, or `skeleton` not a list of pairs"
        raise DocumentError(path, cause, "Correct it.") from None
    try:
        scheme = KeypointScheme(
            shape[0], shape[1] if len(shape) == 2 else 0, flip_index, sigmas or None, skeleton or None
        )
    except ValueError as error:
        raise DocumentError(path, str(error), "Correct it.") from None
    mirror = scheme.flip_index or ()
    if unpaired := [point for point, other in enumerate(mirror) if mirror[other] != point]:
        entries = ", ".join(f"{point} to {mirror[point]}" for point in unpaired)
        remedy = "Swap left and right keypoints in pairs, and let the others keep their numbers."
        raise DocumentError(path, f"`flip_idx` is not a mirror: it sends {entries}, and not back", remedy)
    return scheme


def _images_at(location: Path, locator: Locator, findings: Findings) -> list[str]:
    if location.is_dir():
        return images_among(files_under(location), findings)
    if is_image_name(location.name):
        return [str(location)]
    if location.suffix.lower() == ".json":
        raise DocumentError(
            location, "a split in data.yaml names a JSON file", "Pass the COCO JSON, or its folder, as data."
        )
    return locator.listed_images(location, findings)


def _paths(settings: dict[str, Any], key: str, path: Path) -> list[str]:
    value = settings.get(key, [])
    paths = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) and "\0" not in entry for entry in paths):
        raise DocumentError(path, f"`{key}` is not a path or a list of paths", f"Write it like `{key}: images/{key}`.")
    return [entry.replace("\\", "/") for entry in paths]


def _whole_numbers(settings: dict[str, Any], key: str, path: Path) -> tuple[int, ...] | None:
    if key not in settings:
        return None
    values = settings[key] if isinstance(settings[key], list) else [settings[key]]
    if not values or not all(isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}", value) for value in values):
        raise DocumentError(path, f"`{key}` holds something other than whole numbers", "Correct it.")
    return tuple(map(int, values))


def _names(settings: dict[str, Any], path: Path) -> list[str] | None:
    names = settings.get("names")
    if isinstance(names, dict):
        numbered = {key.lstrip("0") or "0": name for key, name in names.items()}
        if len(numbered) != len(names) or set(numbered) != set(map(str, range(len(names)))):
            remedy = f"Number them from 0 to {len(names) - 1}, as the label files do, with a name for every number."
            raise DocumentError(path, "the class numbers in `names` do not start at 0, or have gaps", remedy)
        names = [numbered[str(number)] for number in range(len(names))]
    if names is None:
        return None
    if not isinstance(names, list) or not names or not all(isinstance(name, str) and name for name in names):
        raise DocumentError(path, "`names` is not a list of class names", "Write it like `names: [cat, dog]`.")
    return names
