"""Setting up a validator from the options of `val`: which images it scores, and as which classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce.checkpoints.exported import Model
from lookonce.datasets.class_names import class_numbers
from lookonce.datasets.dataset import ONE_CLASS, Dataset, Sample
from lookonce.datasets.holdout import recorded_split
from lookonce.datasets.reading import read_dataset
from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.evaluation.classes import data_class_of_model_class
from lookonce.evaluation.validator import Validator
from lookonce.geometry.types import Array
from lookonce.options.modes import ValOptions
from lookonce.prediction.tiling import tile_side
from lookonce.support.console import notice, warn
from lookonce.tasks import task_named


def validator_for(model: Model, options: ValOptions) -> tuple[Validator, Dataset]:
    """Read the data and set up a validator. The dataset that is returned holds only the split that is scored."""

    def choose_split(splits: Sequence[str]) -> Sequence[str]:
        if options.split in splits:
            return [options.split]
        if options.split == "val" and (len(splits) == 1 or (model.held_out and "train" in splits)):
            return ["train"] if "train" in splits else splits
        raise DataError(
            f"{options.data} has no {options.split} split, only {' and '.join(splits)}. Choose with split=."
        )

    options = replace(options, tile=tile_side(model, options.tile) or 0)
    dataset = read_dataset(options.data, model.task, choose_split, backgrounds=options.backgrounds)
    dataset.findings.enforce(dataset.source)
    if model.names == ONE_CLASS and ONE_CLASS[0] not in dataset.names:  # it was trained with single_cls
        options = replace(options, single_cls=True)
    classes = None if options.classes is None else class_numbers(options.classes, dataset.names)
    dataset = dataset.narrowed(classes, options.single_cls)
    [(split, samples)] = dataset.splits.items()
    if not samples:
        raise DataError(
            f"{dataset.source} has no images of classes={options.classes} in {split}. Choose other classes."
        )
    if (shape := model.keypoint_shape) and dataset.keypoints and dataset.keypoints.count != shape[0]:
        raise DataError(
            f"{dataset.source} has {dataset.keypoints.count} keypoints an object, and the model {shape[0]}. "
            "Use a model that was trained on this data."
        )
    if options.split == "val" and (split != "val" or len(dataset.split_names) == 1):
        samples = _held_out_or_all(model, dataset, samples, options)
    class_map = _class_map(model, dataset, samples, classes, options.single_cls)
    return Validator(task_named(model.task), samples, dataset.names, class_map, options), dataset


def fitness_of(engines: Engines, options: ValOptions) -> float:
    """Validate a model, and return only its fitness."""
    validator, _ = validator_for(engines.model, options)
    return validator.metrics(validator.match(engines)).fitness


def _held_out_or_all(model: Model, dataset: Dataset, samples: list[Sample], options: ValOptions) -> list[Sample]:
    """Choose the images to score where the data has no validation split of its own."""
    if not (samples := [sample for sample in samples if not sample.unreviewed]):
        raise DataError(f"{options.data} is model-labelled and unreviewed, so a score on it would mean nothing.")
    held_out = recorded_split(samples, model.held_out)
    if held_out is None and len(dataset.split_names) > 1:
        raise DataError(f"{options.data} has no val split. Choose another with split=.")
    which = f"the {len(held_out)} that these weights held out in training" if held_out else "all of them"
    may_be_seen = not held_out and "train" in dataset.splits
    (warn if may_be_seen else notice)(
        f"The data has no validation split apart from its {len(samples)} images. Scoring {which}."
    )
    return held_out or samples


def _class_map(
    model: Model, dataset: Dataset, samples: list[Sample], classes: tuple[int, ...] | None, single_cls: bool
) -> Array:
    """Return the data's class for each of the model's, or -1 for one that is not scored."""
    if single_cls:
        return np.zeros(len(model.names), int)
    class_map = data_class_of_model_class(model.names, dataset, samples)
    if classes is not None:
        class_map[~np.isin(class_map, classes)] = -1
    return class_map
