"""predictions.json, in COCO's results format. Nothing is rounded, so that another scorer sees what ours saw."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.geometry.boxes import to_corner_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.rotated import corners
from lookonce.geometry.run_lengths import encode_mask
from lookonce.geometry.types import Shape


def coco_results(scored: ScoredSplit, category_ids: dict[int, int] | None) -> list[dict[str, Any]]:
    """List every prediction of a split. `category_ids` has COCO's id of each class, where the dataset states them."""
    entries = []
    for sample, image_id, image in zip(scored.samples, _image_ids(scored.samples), scored.matches, strict=True):
        of_image = {"image_id": image_id, "file_name": os.path.basename(sample.path)}
        columns = _columns(image.predictions, sample.shape)
        for index, number in enumerate(image.predictions.classes.tolist()):
            category_id = number if category_ids is None else category_ids.get(number)
            if category_id is not None:
                values = {key: column[index] for key, column in columns.items()}
                entries.append(of_image | {"category_id": category_id} | values)
    return entries


def _columns(predictions: Instances, shape: Shape) -> dict[str, list[Any]]:
    """Return, for each key of the format, the values of all of one image's predictions."""
    assert predictions.scores is not None
    boxes = to_corner_size(predictions.boxes.astype(np.float64))
    columns = {"bbox": boxes.tolist(), "score": predictions.scores.tolist()}
    if predictions.masks is not None:
        columns["segmentation"] = [encode_mask(mask, shape) for mask in predictions.masks]
    if (keypoints := predictions.keypoints) is not None:
        if keypoints.shape[2] == 2:  # the format wants a visibility
            keypoints = np.concatenate([keypoints, np.ones_like(keypoints[..., :1])], axis=2)
        columns["keypoints"] = [points.ravel().tolist() for points in keypoints]
    if predictions.rotated is not None:
        columns["rbox"] = predictions.rotated.tolist()
        columns["poly"] = corners(predictions.rotated).reshape(-1, 8).tolist()
    return columns


def _image_ids(samples: Sequence[Sample]) -> list[int | str]:
    """Return an id for each image. Where those of `_image_id` repeat, the paths stand in for them."""
    ids = [_image_id(sample) for sample in samples]
    return ids if len(set(ids)) == len(ids) else [sample.path for sample in samples]


def _image_id(sample: Sample) -> int | str:
    """Return the dataset's own id, or else the file's stem, as a number if it is one."""
    if sample.image_id is not None:
        return sample.image_id
    stem = Path(sample.path).stem
    return int(stem) if stem.isdecimal() else stem
