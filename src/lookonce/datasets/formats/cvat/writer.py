"""Writing CVAT's XML for images, and the labels to create a task with."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from lookonce.datasets.keypoint_names import names_for
from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.annotations import MODEL_LABELLED
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.writable import Contents, WrittenImage, rounded, xml_bytes
from lookonce.geometry.rotated import from_corners
from lookonce.geometry.run_lengths import decode_mask
from lookonce.geometry.types import Shape


def write_annotations(contents: Contents) -> None:
    """With splits, the file is that of a project, whose subsets they are."""
    from lxml.builder import E

    point_names = names_for(contents.keypoints) if contents.keypoints else ()
    kinds = dict.fromkeys(contents.names, "any") | dict.fromkeys(point_names, "points")
    if any(image.unreviewed for images in contents.splits.values() for image in images):
        kinds[MODEL_LABELLED] = "tag"
    declared = E.labels(*(E.label(E.name(name), E.type(kind), E.attributes()) for name, kind in kinds.items()))
    if SINGLE_SPLIT in contents.splits:
        meta = E.task(E.size(str(len(contents.splits[SINGLE_SPLIT]))), E.mode("annotation"), declared)
    else:
        tasks = (E.task(E.id(str(task)), E.name(split), E.subset(split)) for task, split in enumerate(contents.splits))
        meta = E.project(E.tasks(*tasks), E.subsets("\n".join(contents.splits)), declared)
    root = E.annotations(E.version("1.1"), E.meta(meta))
    for task, (split, images) in enumerate(contents.splits.items()):
        subset = {} if split == SINGLE_SPLIT else {"subset": split, "task_id": str(task)}
        for number, image in enumerate(sorted(images, key=lambda image: image.path.name)):  # as a task numbers them
            size = {"width": str(image.shape[1]), "height": str(image.shape[0])}
            shapes = (E(tag, _texts(attributes)) for tag, attributes in _elements(image, contents, point_names))
            root.append(E.image(*shapes, id=str(number), name=image.path.name, **subset, **size))
    contents.save("annotations.xml", xml_bytes(root))
    contents.save_json("labels.json", [{"name": name, "type": kind, "attributes": []} for name, kind in kinds.items()])


def _texts(attributes: dict[str, Any]) -> dict[str, str]:
    return {
        key: str(rounded(value) if isinstance(value, float) and key != "rotation" else value)
        for key, value in attributes.items()
    }


def _elements(
    image: WrittenImage, contents: Contents, point_names: tuple[str, ...]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the tag and the attributes of each shape. An object's parts and keypoints are a group."""
    source = {"source": "auto" if image.unreviewed else "file"}
    if image.unreviewed:
        yield "tag", {"label": MODEL_LABELLED, **source}
    for number, label in enumerate(image.labels, start=1):
        group = {"group_id": number} if len(label.polygons) > 1 or label.keypoints else {}
        common = {"label": contents.name_of(label), **source, "occluded": 0, "z_order": 0, **group}
        for tag, geometry in _geometry(label, image.shape):
            yield tag, common | geometry
        for name, (x, y, visibility) in zip(point_names, np.reshape(label.keypoints, (-1, 3)).tolist(), strict=False):
            if visibility:
                yield (
                    "points",
                    common | {"label": name, "occluded": int(visibility < 2), "points": f"{rounded(x)},{rounded(y)}"},
                )


def _geometry(label: Label, shape: Shape) -> Iterator[tuple[str, dict[str, Any]]]:
    assert label.box is not None
    if label.encoded_mask:
        mask = decode_mask(label.encoded_mask, shape)
        flags, (height, width) = mask.pixels().ravel(), mask.window.shape
        runs = np.diff([0, *np.flatnonzero(np.diff(flags, prepend=False)), len(flags)])
        rle = ", ".join(map(str, runs))
        yield "mask", {"rle": rle, "left": mask.window.left, "top": mask.window.top, "width": width, "height": height}
    elif label.rotated:
        x, y, across, down, angle = from_corners(np.reshape(label.polygons[0], (4, 2)))
        box = {"xtl": x - across / 2, "ytl": y - down / 2, "xbr": x + across / 2, "ybr": y + down / 2}
        yield "box", box | {"rotation": round(math.degrees(angle), 3) % 360}
    elif label.polygons:
        for part in label.polygons:
            yield "polygon", {"points": ";".join(f"{rounded(x)},{rounded(y)}" for x, y in np.reshape(part, (-1, 2)))}
    else:
        yield "box", dict(zip(("xtl", "ytl", "xbr", "ybr"), map(float, label.box), strict=True))
