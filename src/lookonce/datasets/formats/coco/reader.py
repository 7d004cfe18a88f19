"""Reading COCO datasets."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.coco.keypoints import keypoint_scheme
from lookonce.datasets.formats.coco.writer import UNREVIEWED_KEY, subset, write_dataset
from lookonce.datasets.layout import Entry, Label, Layout, SplitContent, enclosing_box, rotate_box
from lookonce.datasets.parsing.annotations import BACKGROUND_NAMES
from lookonce.datasets.parsing.folders import SINGLE_SPLIT, DatasetFolder, in_split_order, mention_unlisted
from lookonce.datasets.parsing.image_lookup import ImageLookup, split_of_label_file
from lookonce.datasets.parsing.per_split import ListingFormat
from lookonce.datasets.parsing.values import MALFORMED, finite_numbers, stated_shape
from lookonce.datasets.parsing.writable import Contents, WritableFormat
from lookonce.support.documents import DocumentError, read_json

# COCO's download also holds files of these kinds, which have no objects or not all of them.
_OTHER_KINDS = ("captions_", "stuff_", "panoptic_", "image_info_")


class Coco(ListingFormat, WritableFormat):
    name = "COCO"
    suffix = ".json"
    takes_data_yaml = False
    is_default = True
    outranks_paired_files = True
    key = "coco"
    holds = frozenset({"polygons", "parts", "masks", "keypoints", "skeleton", "crowds", "class order"})

    def image_folder(self, split: str) -> str:
        return f"images/{subset(split)}"

    def write(self, contents: Contents) -> None:
        write_dataset(contents)

    def open_folder(self, folder: DatasetFolder, findings: Findings) -> Layout | None:
        if folder.paired_files(self.suffix):  # a JSON file for each image is another format
            return None
        files = [Path(file) for file in folder.files if file.lower().endswith(self.suffix)]
        chosen = _choose_files(files, folder.root, folder.task, findings)
        if not chosen:
            return None
        names = {name for _, content in chosen.values() for name in _image_names(content)}
        listed = {image for image in folder.images if os.path.basename(image) in names}
        mention_unlisted(folder.images, listed, findings)
        return self._layout(chosen, findings)

    def open_file(self, path: Path, findings: Findings) -> Layout:
        content = read_json(path)
        if not _is_coco(content):
            remedy = "It needs lists of `images`, `categories` and `annotations`. For LabelMe, pass the folder."
            raise DocumentError(path, "this JSON is not a COCO dataset", remedy)
        split = split_of_label_file(path, path.parent.parent) or SINGLE_SPLIT
        return self._layout({split: (path, content)}, findings)

    def _layout(self, chosen: dict[str, tuple[Path, Any]], findings: Findings) -> Layout:
        """Number the categories in the order of their ids. Splits are matched by name, since their ids may differ."""
        names: list[str] = []
        layout = Layout(self.name, names, {}, file_per_image=False)
        for split, (path, content) in chosen.items():
            classes: dict[Any, int] = {}  # by category id
            for category_id, name in _categories(path, content):
                namesakes = [number for number, known in enumerate(names) if known == name]
                free = [number for number in namesakes if number not in classes.values()]
                if free:
                    classes[category_id] = free[0]
                else:
                    classes[category_id] = len(names)
                    names.append(name)
            layout.category_ids[split] = {number: category_id for category_id, number in classes.items()}
            layout.splits[split] = partial(_read_split, path, content, classes, findings.about(split))
        layout.keypoints = keypoint_scheme([content for _, content in chosen.values()])
        return layout


def _choose_files(files: list[Path], root: Path, task: str, findings: Findings) -> dict[str, tuple[Path, Any]]:
    """Choose the COCO file of each split among a folder's JSON files, and return it with its content."""
    files = [file for file in files if not file.name.startswith(_OTHER_KINDS)]
    if any("train" in re.findall("[a-z]+", file.stem) for file in files):  # `trainval` then only repeats the others
        files = [file for file in files if "trainval" not in file.stem]
    wanted = "person_keypoints_" if task == "pose" else "instances_"
    unwanted = "instances_" if task == "pose" else "person_keypoints_"
    superseded = {file.name.replace(wanted, unwanted) for file in files if file.name.startswith(wanted)}
    chosen: dict[str, tuple[Path, Any]] = {}
    for file in files:
        if file.name in superseded:
            continue
        split = split_of_label_file(file, root)
        try:
            content = read_json(file)
        except DocumentError as error:
            if split or len(files) == 1:
                raise
            findings.add("warning", error.cause, error.place, "It is left out.", "file")
            continue
        if not _is_coco(content):
            continue
        if (split := split or SINGLE_SPLIT) in chosen:
            cause = f"both {chosen[split][0].name} and {file.name} could be the labels of one split"
            raise DocumentError(root, cause, "Pass the JSON file that you mean as data.")
        chosen[split] = (file, content)
    if SINGLE_SPLIT in chosen and len(chosen) > 1:
        findings.add("warning", "a COCO file that names no split is left out", chosen.pop(SINGLE_SPLIT)[0])
    return in_split_order(chosen)


def _is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "categories"))


def _image_names(content: dict[str, Any]) -> list[str]:
    """Return the names of the listed images, without their folders."""
    paths = [str(image.get("file_name")) for image in content["images"] if isinstance(image, dict)]
    return [re.split(r"[/\\]", path)[-1] for path in paths]


def _categories(path: Path, content: dict[str, Any]) -> list[tuple[Any, str]]:
    """Return the id and the name of each category, in the order of the ids."""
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
    """Return whether a category is Roboflow's parent of all classes, or the background of LabelMe's converter."""
    is_parent = category.get("supercategory") == "none" and category["name"] in parents
    return is_parent or category["name"] in BACKGROUND_NAMES


def _read_images(path: Path, images: list[Any], findings: Findings) -> dict[Any, Entry | None]:
    """Return an entry without labels for each image id, or None where the image cannot be found."""
    lookup = ImageLookup(path)
    entries: dict[Any, Entry | None] = {}
    for number, image in enumerate(images, start=1):
        try:
            name = image["file_name"].replace("\\", "/")
            image_id = image["id"]
            if isinstance(image_id, float) and image_id.is_integer():
                image_id = int(image_id)
            if image_id in entries or not isinstance(image_id, int | str):
                raise ValueError("the id is repeated, or of the wrong type")
        except MALFORMED:
            cause = "an image has no file_name, or no id of its own"
            findings.add("error", cause, f"{path}: image {number}", "Export the file again.", "image")
            continue
        if file := lookup.find(name):
            shape = stated_shape(image.get("height"), image.get("width"))
            entries[image_id] = Entry(file, [], str(path), shape, image_id, bool(image.get(UNREVIEWED_KEY)))
        else:
            entries[image_id] = None
            remedy = "Put them beside the JSON, in `images`, or in a folder named after the split."
            findings.add("error", "listed images cannot be found", f"{path}: {name}", remedy, "image")
    return entries


def _read_split(path: Path, content: dict[str, Any], classes: dict[Any, int], findings: Findings) -> SplitContent:
    entries = _read_images(path, content["images"], findings)
    for number, annotation in enumerate(content.get("annotations", []), start=1):
        place = f"{path}: annotation {annotation.get('id', number)}"
        try:
            if annotation["image_id"] not in entries:
                cause = "annotations of images that are not listed are left out"
                findings.add("warning", cause, place, unit="annotation")
            elif annotation["category_id"] not in classes:
                cause = "a category_id is not among the categories"
                remedy = "Add the category, or correct the id."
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
    keypoints = finite_numbers(annotation["keypoints"]) if annotation.get("keypoints") else []
    if len(keypoints) % 3:
        raise ValueError
    area = None if annotation.get("area") is None else finite_numbers([annotation["area"]])[0]
    attributes = annotation.get("attributes") or {}
    # CVAT, which gives every shape an `occluded` attribute, sets `iscrowd` to say that a mask is run-length encoded.
    is_cvat_mask = encoded is not None and "occluded" in attributes
    crowd = bool(int(annotation.get("iscrowd") or 0)) and not is_cvat_mask
    label = Label(place, category, box, polygons, keypoints, encoded_mask=encoded, crowd=crowd, area=area)
    return rotate_box(label, *finite_numbers([attributes["rotation"]])) if attributes.get("rotation") else label
