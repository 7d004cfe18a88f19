"""Writing YOLO datasets."""

import hashlib
from typing import Any

import numpy as np

from lookonce.datasets.layout import Label
from lookonce.datasets.parsing.annotations import MODEL_LABELLED
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.writable import Contents
from lookonce.geometry.types import Shape

# A row can hold no mark. This file, among the label files, lists those that no person has changed, as `sha256sum` does.
UNREVIEWED_LIST = f"{MODEL_LABELLED}.sha256"


def split_folder(split: str) -> str:
    return "train" if split == SINGLE_SPLIT else split


def write_dataset(contents: Contents) -> None:
    import yaml

    scheme = contents.keypoints
    settings: dict[str, Any] = {split_folder(split): f"images/{split_folder(split)}" for split in contents.splits}
    settings["names"] = dict(enumerate(contents.names))
    if contents.grey:
        settings["channels"] = 1
    if scheme:
        settings["kpt_shape"] = [scheme.count, 3]
        more = {"flip_idx": scheme.flip_index, "kpt_oks_sigmas": scheme.stated_sigmas, "skeleton": scheme.skeleton}
        settings |= {key: np.array(value).tolist() for key, value in more.items() if value}
    contents.save("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False, default_flow_style=None))

    for split, images in contents.splits.items():
        folder, unreviewed = f"labels/{split_folder(split)}", []
        for image in images:
            text = "".join(_row(label, image.shape, scheme.count if scheme else 0) for label in image.labels)
            contents.save(f"{folder}/{image.path.stem}.txt", text)
            if image.unreviewed:
                unreviewed.append(f"{hash_of(text)}  {image.path.stem}.txt\n")
        if unreviewed:
            contents.save(f"{folder}/{UNREVIEWED_LIST}", "".join(unreviewed))


def hash_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _row(label: Label, shape: Shape, keypoints: int) -> str:
    height, width = shape
    assert label.box is not None
    x1, y1, x2, y2 = label.box
    values = [(x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height]
    if keypoints:
        points = np.reshape(label.keypoints or [0] * 3 * keypoints, (-1, 3))
        values += (points / (width, height, 1)).ravel().tolist()
    elif label.polygons:
        values = (np.reshape(label.polygons[0], (-1, 2)) / (width, height)).ravel().tolist()
    return f"{label.category} {' '.join([f'{value:.6f}'.rstrip('0').rstrip('.') for value in values])}\n"
