"""Writing Label Studio's tasks, and the labelling interface that fits them."""

import math
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np

from lookonce.datasets.formats.label_studio.reader import HIDDEN
from lookonce.datasets.keypoint_names import names_for
from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.annotations import MODEL_LABELLED
from lookonce.datasets.parsing.writable import Contents, WrittenImage
from lookonce.geometry.rotated import corners, from_corners
from lookonce.geometry.types import Array

_CONTROLS = {"box": "RectangleLabels", "polygon": "PolygonLabels", "keypoint": "KeyPointLabels"}


def write_tasks(contents: Contents) -> None:
    """Unreviewed labels are predictions, which Label Studio keeps apart from annotations."""
    from lxml import etree
    from lxml.builder import E

    point_names = names_for(contents.keypoints) if contents.keypoints else ()
    listed = {"classes": contents.names} | ({"keypoints": point_names} if point_names else {})
    tasks, used = [], set()
    for image in (image for images in contents.splits.values() for image in images):
        results = list(_results(image, contents, point_names))
        used |= {result["from_name"] for result in results}
        task: dict[str, Any] = {"data": {"image": f"/data/local-files/?d={quote(image.path.as_posix())}", **listed}}
        if image.unreviewed:
            task["predictions"] = [{"model_version": MODEL_LABELLED, "result": results}]
        else:
            task["annotations"] = [{"result": results}]
        tasks.append(task)
    contents.save_json("tasks.json", tasks)

    view = E.View(E.Image(name="image", value="$image", zoom="true", zoomControl="true"))
    for control, tag in _CONTROLS.items():
        if control in (used or {"box"}) or (control == "keypoint" and point_names):
            names = point_names if control == "keypoint" else contents.names
            view.append(E(tag, *(E.Label(value=name) for name in names), name=control, toName="image"))
    contents.save("config.xml", etree.tostring(view, encoding="unicode", pretty_print=True))


def _results(image: WrittenImage, contents: Contents, point_names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    """An object's further parts and its keypoints are children of its first region."""
    percent = 100 / np.array(image.shape[::-1])
    size = {"original_width": image.shape[1], "original_height": image.shape[0], "image_rotation": 0}
    for number, label in enumerate(image.labels):
        regions: list[tuple[str, str, dict[str, Any], dict[str, Any]]]  # the control, the label, the value, and more
        regions = [(control, contents.name_of(label), value, {}) for control, value in _geometry(label, percent)]
        for name, (x, y, visibility) in zip(point_names, np.reshape(label.keypoints, (-1, 3)).tolist(), strict=False):
            if visibility:
                point = {"x": x * percent[0], "y": y * percent[1], "width": 0.5}
                regions.append(("keypoint", name, point, {"meta": {"text": [HIDDEN]}} if visibility < 2 else {}))
        for part, (control, name, value, more) in enumerate(regions):
            kind, family = _CONTROLS[control].lower(), {"parentID": f"o{number}p0"} if part else {}
            identity = {"id": f"o{number}p{part}", "type": kind, "from_name": control, "to_name": "image"}
            yield identity | family | size | more | {"value": value | {kind: [name]}}


def _geometry(label: Label, percent: Array) -> list[tuple[str, dict[str, Any]]]:
    if label.polygons and not label.rotated:
        return [
            ("polygon", {"points": (np.reshape(part, (-1, 2)) * percent).tolist(), "closed": True})
            for part in label.polygons
        ]
    corner, opposite = np.reshape(label.box or (), (2, 2))
    sides, angle = opposite - corner, 0.0
    if label.rotated:
        box = np.array(from_corners(np.reshape(label.polygons[0], (4, 2))))
        corner, sides, angle = corners(box[None])[0, 2], box[2:4], box[4]
    (x, y), (width, height) = (corner * percent).tolist(), (sides * percent).tolist()
    return [
        ("box", {"x": x, "y": y, "width": width, "height": height, "rotation": round(math.degrees(angle), 4) % 360})
    ]
