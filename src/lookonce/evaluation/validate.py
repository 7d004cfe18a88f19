"""The val mode."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.datasets.holdout import recorded_split
from lookonce.datasets.reading import read_dataset
from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.evaluation.classes import data_class_of_model_class
from lookonce.evaluation.metrics import Metrics
from lookonce.evaluation.validator import Judged, Validator
from lookonce.geometry.boxes import to_corner_size
from lookonce.options.modes import ValOptions
from lookonce.support.console import notice
from lookonce.support.files import new_run_folder, write_whole


def validate(engines: Engines, options: ValOptions) -> Metrics:
    weights = engines.weights

    def choose(splits: Sequence[str]) -> Sequence[str]:
        if options.split in splits:
            return [options.split]
        if options.split == "val" and (len(splits) == 1 or (weights.held_out and "train" in splits)):
            return ["train"] if "train" in splits else splits
        raise DataError(
            f"{options.data} has no {options.split} split, only {' and '.join(splits)}. Choose with split=."
        )

    dataset = read_dataset(options.data, weights.task, choose, backgrounds=options.backgrounds)
    dataset.findings.enforce(dataset.source)
    dataset = dataset.narrowed(options.classes, options.single_cls)
    [(split, samples)] = dataset.splits.items()
    if options.split == "val" and (split != "val" or len(dataset.split_names) == 1):
        held_out = recorded_split(samples, weights.held_out)
        if held_out is None and len(dataset.split_names) > 1:
            raise DataError(f"{options.data} has no val split. Choose another with split=.")
        which = f"the {len(held_out)} that these weights held out in training" if held_out else "all of them"
        notice(f"The data has no validation split apart from its {len(samples)} images. Scoring {which}.")
        samples = held_out or samples

    if options.single_cls:
        class_map = np.zeros(len(weights.names), int)
    else:
        class_map = data_class_of_model_class(weights.names, dataset, samples)
        if options.classes is not None:
            class_map[~np.isin(class_map, options.classes)] = -1
    validator = Validator(samples, dataset.names, class_map, options)
    judged = validator.judge(engines)
    metrics = validator.metrics(judged)
    if options.verbose:
        print(metrics.table())
    if options.save_json or options.project or options.name:
        metrics.save_dir = new_run_folder(
            options.project, options.name, options.exist_ok, task=weights.task, mode="val"
        )
        write_whole(metrics.save_dir / "metrics.txt", f"{metrics.table()}\n".encode())
        if options.save_json:
            _save_json(
                metrics.save_dir / "predictions.json", validator.samples, judged, dataset.category_ids.get(split)
            )
        notice(f"Results are in {metrics.save_dir}")
    return metrics


def _save_json(path: Path, samples: list[Sample], judged: list[Judged], category_ids: dict[int, int] | None) -> None:
    """Unrounded, so that another scorer sees exactly what ours saw."""
    rows = []
    for image_id, sample, image in zip(_image_ids(samples), samples, judged, strict=True):
        assert image.found.scores is not None
        boxes = to_corner_size(image.found.boxes.astype(np.float64)).tolist()
        for box, score, number in zip(boxes, image.found.scores.tolist(), image.found.classes.tolist(), strict=True):
            if category_ids is None or number in category_ids:
                category = number if category_ids is None else category_ids[number]
                name = os.path.basename(sample.path)
                rows.append(
                    {"image_id": image_id, "file_name": name, "category_id": category, "bbox": box, "score": score}
                )
    write_whole(path, json.dumps(rows).encode())


def _image_ids(samples: list[Sample]) -> list[int | str]:
    """COCO's own ids; else the files' stems, as numbers where they are; else, if those repeat, the paths."""
    stems = [Path(sample.path).stem for sample in samples]
    ids = [
        sample.image_id if sample.image_id is not None else int(stem) if stem.isdecimal() else stem
        for sample, stem in zip(samples, stems, strict=True)
    ]
    return ids if len(set(ids)) == len(ids) else [sample.path for sample in samples]
