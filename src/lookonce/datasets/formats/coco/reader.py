"""COCO: one JSON file for each split, with images, categories and annotations."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.coco.keypoints import keypoint_scheme
from lookonce.datasets.layout import Entry, Label, Layout, SplitContent, enclosing_box, turned
from lookonce.datasets.parsing.folders import (
    SINGLE_SPLIT,
    child_named,
    files_under,
    in_split_order,
    split_among,
    split_named,
)
from lookonce.datasets.parsing.named_labels import BACKGROUND_NAMES, MALFORMED, finite_numbers, stated_shape
from lookonce.media.images import is_image_name
from lookonce.support.documents import DocumentError, read_json

# COCO's download also holds files of these kinds, which have no objects or not all of them.
_OTHER_KINDS = ("captions_", "stuff_", "panoptic_", "image_info_")


def choose_files(files: list[Path], root: Path, task: str, findings: Findings) -> dict[str, tuple[Path, Any]]:
    """Of a folder's JSON files, the one for each split, with its content."""
    files = [file for file in files if not file.name.startswith(_OTHER_KINDS)]
    if any("train" in re.findall("[a-z]+", file.stem) for file in files):  # `trainval` then only repeats the others
        files = [file for file in files if "trainval" not in file.stem]
    wanted, other = ("person_keypoints_", "instances_")[:: 1 if task == "pose" else -1]
    twins = {file.name.replace(wanted, other) for file in files if file.name.startswith(wanted)}
    chosen: dict[str, tuple[Path, Any]] = {}
    for file in (file for file in files if file.name not in twins):
        split = _split_of(file, root)
        try:
            content = read_json(file)
        except DocumentError as error:
            if split or len(files) == 1:
                raise
            findings.add("warning", error.cause, error.place, "It is left out.", "file")
            continue
        if not is_coco(content):
            continue
        if (split := split or SINGLE_SPLIT) in chosen:
            cause = f"both {chosen[split][0].name} and {file.name} could be the labels of one split"
            raise DocumentError(root, cause, "Pass the JSON file that you mean as data.")
        chosen[split] = (file, content)
    if SINGLE_SPLIT in chosen and len(chosen) > 1:
        findings.add("warning", "a COCO file that names no split is left out", chosen.pop(SINGLE_SPLIT)[0])
    return in_split_order(chosen)


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "categories"))


def image_names(content: dict[str, Any]) -> list[str]:
    return [
        re.split(r"[/\\]", str(image.get("file_name")))[-1] for image in content["images"] if isinstance(image, dict)
    ]


def open_file(path: Path, findings: Findings) -> Layout:
    content = read_json(path)
    if not is_coco(content):
        remedy = "It needs lists of `images`, `categories` and `annotations`. For LabelMe, pass the folder."
        raise DocumentError(path, "this JSON is not a COCO dataset", remedy)
    split = _split_of(path, path.parent.parent) or SINGLE_SPLIT
    return open_files({split: (path, content)}, findings)


def open_files(chosen: dict[str, tuple[Path, Any]], findings: Findings) -> Layout:
    """Classes are the categories in the order of their ids. Splits are matched by name, since ids may differ."""
    names: list[str] = []
    layout = Layout("COCO", names, {})
    for split, (path, content) in chosen.items():
        classes: dict[Any, int] = {}
        for identity, name in _categories(path, content):
            free = [number for number, known in enumerate(names) if known == name and number not in classes.values()]
            classes[identity] = free[0] if free else len(names)
            names += [] if free else [name]
        layout.category_ids[split] = {number: identity for identity, number in classes.items()}
        layout.splits[split] = partial(_read_split, path, content, classes, findings.about(split))
    layout.keypoints = keypoint_scheme([content for _, content in chosen.values()])
    return layout


def _split_of(file: Path, root: Path) -> str | None:
    words = [*file.relative_to(root).parts[:-1], *re.split(r"[_. -]", file.stem.replace("trainval", "train"))]
    return split_among(reversed(words))


def _categories(path: Path, content: dict[str, Any]) -> list[tuple[Any, str]]:
    try:
        parents = {category.get("supercategory") for category in content["categories"]}
        used = {annotation.get("category_id") for annotation in content.get("annotations", [])}
        categories = sorted(
            (category["id"], "" if category["name"] is None else str(category["name"]).strip())
            for category in content["categories"]
            if category["id"] in used or not _is_placeholder(category, parents)
        )
        if len(dict(categories)) != len(categories) or not all(name for _, name in categories):
            raise ValueError
    except MALFORMED:
        remedy = "Each category needs a `name` and an `id` of its own, and each annotation a `category_id`."
        raise DocumentError(path, "the categories cannot be read", remedy) from None
    return categories


def _is_placeholder(category: dict[str, Any], parents: set[Any]) -> bool:
    """Roboflow lists the parent of all classes as a category, and LabelMe's converter the background."""
    is_parent = category.get("supercategory") == "none" and category["name"] in parents
    return is_parent or category["name"] in BACKGROUND_NAMES


def _read_split(path: Path, content: dict[str, Any], classes: dict[Any, int], findings: Findings) -> SplitContent:
    locate = _image_locator(path)
    entries: dict[Any, Entry | None] = {}
    for number, image in enumerate(content["images"], start=1):
        try:
            identity, name = image["id"], image["file_name"].replace("\\", "/")
            identity = int(identity) if isinstance(identity, float) and identity.is_integer() else identity
            if identity in entries or not isinstance(identity, int | str):
                raise ValueError
        except MALFORMED:
            cause, remedy = "an image has no file_name, or no id of its own", "Export the file again."
            findings.add("error", cause, f"{path}: image {number}", remedy, "image")
            continue
        file, shape = locate(name), stated_shape(image.get("height"), image.get("width"))
        entries[identity] = Entry(file, [], str(path), shape, identity) if file else None
        if file is None:
            remedy = "Put them beside the JSON, in `images`, or in a folder named after the split."
            findings.add("error", "listed images cannot be found", f"{path}: {name}", remedy, "image")

    for number, annotation in enumerate(content.get("annotations", []), start=1):
        place = f"{path}: annotation {annotation.get('id', number)}"
        try:
            if annotation["image_id"] not in entries:
                findings.add(
                    "warning", "annotations of images that are not listed are left out", place, unit="annotation"
                )
            elif annotation["category_id"] not in classes:
                cause, remedy = "a category_id is not among the categories", "Add the category, or correct the id."
                findings.add("error", cause, f"{place}: {annotation['category_id']}", remedy, "annotation")
            elif (entry := entries[annotation["image_id"]]) and entry.labels is not None:
                entry.labels.append(_label(annotation, classes[annotation["category_id"]], place))
        except MALFORMED:
            remedy = "Each needs an image_id, a category_id, and a bbox of x, y, width and height in pixels."
            findings.add("error", "an annotation is incomplete", place, remedy, "annotation")
    found = [entry for entry in entries.values() if entry]
    return SplitContent(found, len(found))


def _label(annotation: dict[str, Any], category: int, place: str) -> Label:
    outline = annotation.get("segmentation") or []
    encoded = outline if isinstance(outline, dict) else None
    if not encoded and outline and not isinstance(outline[0], list):
        outline = [outline]
    polygons = [] if encoded else [finite_numbers(part) for part in outline if len(part) >= 6 and len(part) % 2 == 0]
    if annotation.get("bbox"):
        x, y, width, height = finite_numbers(annotation["bbox"])
        box = (x, y, x + width, y + height)
    else:
        box = enclosing_box([value for polygon in polygons for value in polygon])
    keypoints = finite_numbers(annotation.get("keypoints") or [])
    if len(keypoints) % 3:
        raise ValueError
    area = None if annotation.get("area") is None else finite_numbers([annotation["area"]])[0]
    attributes = annotation.get("attributes") or {}
    # CVAT, which gives every shape an `occluded` attribute, sets `iscrowd` to say that a mask is run-length encoded.
    is_cvat_mask = encoded is not None and "occluded" in attributes
    crowd = bool(int(annotation.get("iscrowd") or 0)) and not is_cvat_mask
    [degrees] = finite_numbers([attributes.get("rotation") or 0])
    label = Label(place, category, box, polygons, keypoints, encoded_mask=encoded, crowd=crowd, area=area)
    return turned(label, degrees)


def _image_locator(path: Path) -> Callable[[str], str | None]:
    """`file_name` starts from the JSON's folder, from `images`, or from a folder named as the JSON's split is."""
    inside = path.parent.name.lower() in ("annotations", "annotation", "labels") or split_named(path.parent.name)
    roots = [path.parent, path.parent.parent] if inside else [path.parent]
    split = _split_of(path, path.parent.parent)
    homes = [
        folder for root in roots for folder in (root, child_named(root, "images"), child_named(root, "data")) if folder
    ]
    words = re.split(r"[_. -]", path.stem)
    own = [
        child
        for home in homes
        if home.is_dir()
        for child in sorted(home.iterdir(), key=lambda child: (child.name not in words, child.name))
        if child.is_dir() and (child.name == words[-1] or (split and split_named(child.name) == split))
    ]
    folders = [*own, *filter(None, (child_named(folder, "images") for folder in own)), *homes]

    @cache
    def by_name() -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in (file for folder in own or roots[-1:] for file in files_under(folder)):
            if is_image_name(os.path.basename(file)):
                found[os.path.basename(file)].append(file)
        return found

    def locate(name: str) -> str | None:
        for folder in folders:
            if os.path.isfile(file := os.path.join(folder, name)):
                return os.path.normpath(file)
        # A path from another machine: take the one file that shares the longest ending with it.
        parts, matches = name.split("/"), by_name().get(name.rpartition("/")[2], [])
        for length in range(len(parts), 0, -1):
            if ending := [file for file in matches if file.split(os.sep)[-length:] == parts[-length:]]:
                return ending[0] if len(ending) == 1 else None
        return None

    return locate
