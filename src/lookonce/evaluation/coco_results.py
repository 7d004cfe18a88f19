"""predictions.json, in COCO's results format. Nothing is rounded, so that another scorer sees what ours saw."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.geometry.boxes import to_corner_size
from lookonce.geometry.instances import Instances
from lookonce.geometry.rotated import corners
from lookonce.geometry.run_lengths import encode_mask


def result_rows(
    sample: Sample, image_id: int | str, found: Instances, category_ids: dict[int, int] | None
) -> list[Any]:
    assert found.scores is not None
    columns = {"bbox": to_corner_size(found.boxes.astype(np.float64)).tolist(), "score": found.scores.tolist()}
    if found.masks is not None:
        columns["segmentation"] = [encode_mask(mask, sample.shape) for mask in found.masks]
    if found.keypoints is not None:
        triples = np.concatenate([found.keypoints, np.ones_like(found.keypoints)], axis=2)[..., :3]
        columns["keypoints"] = [points.ravel().tolist() for points in triples]
    if found.rotated is not None:
        columns |= {"rbox": found.rotated.tolist(), "poly": corners(found.rotated).reshape(-1, 8).tolist()}
    image = {"image_id": image_id, "file_name": os.path.basename(sample.path)}
    return [
        image
        | {"category_id": number if category_ids is None else category_ids[number]}
        | {key: column[index] for key, column in columns.items()}
        for index, number in enumerate(found.classes.tolist())
        if category_ids is None or number in category_ids
    ]


def image_ids(samples: list[Sample]) -> list[int | str]:
    """COCO's own ids; else the files' stems, as numbers where they are; else, if those repeat, the paths."""
    stems = [Path(sample.path).stem for sample in samples]
    ids = [
        sample.image_id if sample.image_id is not None else int(stem) if stem.isdecimal() else stem
        for sample, stem in zip(samples, stems, strict=True)
    ]
    return ids if len(set(ids)) == len(ids) else [sample.path for sample in samples]
