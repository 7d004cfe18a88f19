"""Writing COCO datasets."""

from typing import Any

import cv2
import numpy as np

from lookonce.datasets.keypoint_names import names_for
from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.writable import Contents, rounded
from lookonce.geometry.run_lengths import decode_mask
from lookonce.geometry.types import Shape

UNREVIEWED_KEY = "model_labelled"  # on an image


def subset(split: str) -> str:
    return "default" if split == SINGLE_SPLIT else split


def write_dataset(contents: Contents) -> None:
    pose: dict[str, Any] = {}
    if scheme := contents.keypoints:
        skeleton = [[first + 1, second + 1] for first, second in scheme.skeleton or ()]
        pose = {"keypoints": names_for(scheme), "skeleton": skeleton}
        pose |= {"sigmas": scheme.stated_sigmas} if scheme.stated_sigmas else {}
    categories = [
        {"id": number, "name": name, "supercategory": "", **pose} for number, name in enumerate(contents.names, 1)
    ]
    for split, members in contents.splits.items():
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for number, image in enumerate(members, start=1):
            height, width = image.shape
            mark = {UNREVIEWED_KEY: True} if image.unreviewed else {}
            images.append({"id": number, "file_name": image.path.name, "width": width, "height": height, **mark})
            for label in image.labels:
                annotation = _annotation(label, image.shape, scheme.count if scheme else 0)
                annotations.append({"id": len(annotations) + 1, "image_id": number, **annotation})
        content = {"info": {}, "licenses": [], "categories": categories, "images": images, "annotations": annotations}
        contents.save_json(f"annotations/{'person_keypoints' if scheme else 'instances'}_{subset(split)}.json", content)


def _annotation(label: Label, shape: Shape, keypoints: int) -> dict[str, Any]:
    assert label.box is not None
    x1, y1, x2, y2 = label.box
    area = sum(cv2.contourArea(np.reshape(part, (-1, 2)).astype(np.float32)) for part in label.polygons)
    if label.encoded_mask:
        area = float(decode_mask(label.encoded_mask, shape).pixels().sum())
    annotation = {
        "category_id": int(label.category) + 1,
        "bbox": list(map(rounded, (x1, y1, x2 - x1, y2 - y1))),
        "area": rounded(label.area or area or (x2 - x1) * (y2 - y1)),
        "iscrowd": int(label.crowd),
        "segmentation": label.encoded_mask or [list(map(rounded, part)) for part in label.polygons],
    }
    if keypoints:
        points = np.reshape(label.keypoints or [0] * 3 * keypoints, (-1, 3)).tolist()
        annotation["keypoints"] = [value for x, y, seen in points for value in (rounded(x), rounded(y), round(seen))]
        annotation["num_keypoints"] = sum(seen > 0 for _, _, seen in points)
    return annotation
