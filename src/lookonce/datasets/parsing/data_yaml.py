"""`data.yaml`: the class names, and where each split's images are."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.layout import MAX_CLASSES
from lookonce.datasets.parsing.folders import files_under, images_among, in_split_order, split_named
from lookonce.datasets.parsing.locations import Locator
from lookonce.datasets.parsing.values import MALFORMED, finite_numbers
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.media.images import is_image_name
from lookonce.support.documents import MAX_YAML_BYTES, DocumentError, parse_yaml, read_text

_NOTHING = ("", "null", "Null", "NULL", "~", "None")
# A path's key, with the lines of its list. In double quotes, YAML would read the `\t` of `images\train` as a tab.
_PATH_ENTRY = re.compile(r"^(?:path|train|val|test)\w*[ \t]*:.*(?:\n[ \t]*-.*)*", re.MULTILINE | re.IGNORECASE)
_SEPARATOR = re.compile(r"\\\\|\\(?!u[0-9A-Fa-f]{4}|U[0-9A-F]{8}|x[89A-F][0-9A-F]|\r?$)", re.MULTILINE)


class DataYaml:
    """A parsed data.yaml. It says where the images are, and a format finds their labels.

    Raises a DocumentError if the file cannot be used. Lesser problems go to `findings`.
    """

    def __init__(self, path: Path, task: str, label_suffixes: tuple[str, ...], findings: Findings) -> None:
        settings = read_settings(path)
        if not describes_data(settings):
            remedy = "Write lines such as `train: images/train`, `val: images/val` and `names: [cat, dog]`."
            raise DocumentError(path, "this does not say where the images are", remedy)
        self.path = path
        self.task = task  # what the labels are wanted for
        self.keypoints = _keypoint_scheme(settings, path)
        self.grey = _is_grey(settings, path)
        self.names = _names(settings, path)
        self.class_count = _class_count(settings, self.names, path, findings)
        if self.grey:
            findings.add("note", "the images are read in grey, as `channels: 1` asks")

        root = "".join(_paths(settings, "path", path))
        self._locator = Locator(path, root, roboflow="roboflow" in settings)
        self.locations = _split_locations(settings, path, self._locator, findings)  # each split's folders and lists
        self._has_download_script = "download" in settings
        self._label_suffixes = label_suffixes
        self._findings = findings
        self._images: dict[str, list[str]] = {}

    def images(self, split: str) -> list[str]:
        """Return the images of a split, which are listed on first use."""
        if split not in self._images:
            findings = self._findings.about(split)
            images = [image for location in self.locations[split] for image in self._images_at(location, findings)]
            if not images and self._has_download_script:
                findings.add("note", "the file's download script is never run", remedy="Fetch the data yourself.")
            self._images[split] = list(dict.fromkeys(images))
        return self._images[split]

    def _images_at(self, location: Path, findings: Findings) -> list[str]:
        if location.is_dir():
            return images_among(files_under(location), self._label_suffixes, findings)
        if is_image_name(location.name):
            return [str(location)]
        if location.suffix.lower() == ".json":
            remedy = "Pass the JSON file, or its folder, as data."
            raise DocumentError(location, "a split in data.yaml names a JSON file", remedy)
        return self._locator.listed_images(location, findings)


def read_settings(path: Path) -> dict[str, Any]:
    """Return a YAML file's keys that have a value. Every scalar is the text that was written."""
    text = _PATH_ENTRY.sub(lambda entry: _SEPARATOR.sub("/", entry[0]), read_text(path, MAX_YAML_BYTES))
    content = parse_yaml(text, path, typed=False)
    return {key: value for key, value in content.items() if value not in _NOTHING} if isinstance(content, dict) else {}


def describes_data(settings: dict[str, Any]) -> bool:
    """Return whether one of the keys names a split."""
    return any(map(split_named, settings))


def _split_keys(settings: dict[str, Any], path: Path, findings: Findings) -> dict[str, str]:
    """Return the key that each split is written under. The shortest wins: `val` before `val_labels`."""
    keys: dict[str, str] = {}
    for key in sorted((key for key in settings if settings[key]), key=len):
        if (split := split_named(key)) and keys.setdefault(split, key) != key:
            cause = f"`{key}` is passed over, since `{keys[split]}` names that split"
            findings.add("warning", cause, path, "Keep one.")
    absent_splits = {"train", "val", "test"} - keys.keys()
    for key in settings:
        if not split_named(key) and (near := get_close_matches(key, absent_splits, cutoff=0.75)):
            findings.add("error", f"`{key}` is not the name of a split", path, f"Did you mean `{near[0]}`?")
    return in_split_order(keys)


def _split_locations(
    settings: dict[str, Any], path: Path, locator: Locator, findings: Findings
) -> dict[str, list[Path]]:
    """Find each split's folders and lists. A `val` that only repeats `train` is no split."""
    locations = {}
    for split, key in _split_keys(settings, path, findings).items():
        found = [locator.split_location(written, key, findings.about(split)) for written in _paths(settings, key, path)]
        locations[split] = [location for location in found if location]
    train = set(map(os.path.realpath, locations.get("train", [])))
    val = set(map(os.path.realpath, locations.get("val", [])))
    if train and train == val and not findings.about("val").has_errors:
        remedy = "To train on all the images and score those same ones, pass split=train."
        findings.add("note", "`val` repeats `train`, so the data is taken to have no validation split", remedy=remedy)
        del locations["val"]
    return locations


def _class_count(settings: dict[str, Any], names: list[str] | None, path: Path, findings: Findings) -> int | None:
    """Return `nc`, and report it if it disagrees with `names`."""
    numbers = _whole_numbers(settings, "nc", path)
    if numbers is None:
        return None
    count = numbers[0]
    if count > MAX_CLASSES:
        raise DocumentError(path, f"`nc` is beyond the limit of {MAX_CLASSES:,} classes", "Correct it.")
    if names is not None and count != len(names):
        findings.add("error", f"`nc` is {count}, but `names` has {len(names)}", path, "Correct one, or remove `nc`.")
    return count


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
    dimensions = shape[1] if len(shape) == 2 else 0  # the scheme refuses 0
    try:
        scheme = KeypointScheme(shape[0], dimensions, flip_index, sigmas or None, skeleton or None)
    except ValueError as error:
        raise DocumentError(path, str(error), "Correct it.") from None
    mirror = scheme.flip_index or ()
    if unpaired := [point for point, other in enumerate(mirror) if mirror[other] != point]:
        entries = ", ".join(f"{point} to {mirror[point]}" for point in unpaired)
        remedy = "Swap left and right keypoints in pairs, and let the others keep their numbers."
        raise DocumentError(path, f"`flip_idx` is not a mirror: it sends {entries}, and not back", remedy)
    return scheme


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
