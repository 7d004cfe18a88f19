"""What a model's scores on labelled data tell: each class's best threshold, and the suspect labels."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from lookonce.datasets.dataset import Dataset, Sample
from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.evaluation.analysis.analyser import Analysis
from lookonce.evaluation.analysis.figures import Example, Figures
from lookonce.evaluation.classes import data_class_of_model_class, same_classes
from lookonce.evaluation.preparation import validator_for
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.evaluation.validator import Validator
from lookonce.labeling.prelabels import as_labels
from lookonce.options.labeling import LabelOptions
from lookonce.options.modes import InferenceOptions, ValOptions
from lookonce.prediction.thresholds import class_thresholds
from lookonce.support.console import notice, verbosity
from lookonce.tasks import task_named

_USUAL = 0.25
_SHARED_OPTIONS = ("imgsz", "device", "threads", "precision", "half", "engine", "nms", "tile", "data", "backgrounds")


def thresholds_for(engines: Engines, options: LabelOptions) -> tuple[float, ...]:
    """Return the threshold of each of the model's classes: the given one, or the best on the validation images."""
    names, conf = engines.model.names, options.conf
    if conf is not None:
        return class_thresholds(
            conf if isinstance(conf, dict) else {}, names, _USUAL if isinstance(conf, dict) else conf
        )
    try:
        if options.data is None:
            raise DataError("There is no labelled data.")
        with verbosity(False):
            validator, dataset = validator_for(engines.model, _val_options(options))
        figures = _analysed(validator, engines, dataset).figures
        if figures.finds_almost_nothing:
            raise DataError("The model finds almost nothing in the validation images.")
    except DataError as error:
        notice(f"Labelling at conf={_USUAL}, since the best thresholds are unknown. {error}")
        return (_USUAL,) * len(names)
    thresholds = np.full(len(names), figures.conf)
    for entry, number in zip(figures.classes, same_classes(names, [own.name for own in figures.classes]), strict=True):
        if number >= 0:
            thresholds[number] = entry.conf
    bounds = " to ".join(dict.fromkeys(f"{value:.2f}" for value in (thresholds.min(), thresholds.max())))
    notice(f"Labelling at each class's best threshold on {figures.images} validation images: conf={bounds}.")
    return tuple(thresholds.tolist())


def suspect_images(engines: Engines, dataset: Dataset, options: LabelOptions) -> list[tuple[Sample, list[Example]]]:
    """List the images of all splits that have suspect labels, the likeliest first, with those labels.

    Each sample keeps the person's labels. It gains the objects that seem to be missing, and counts as unreviewed.
    """
    samples = [sample for members in dataset.splits.values() for sample in members if not sample.unreviewed]
    if not samples:
        raise DataError(f"{dataset.source} is model-labelled and unreviewed, so all its labels are suspect.")
    class_map = data_class_of_model_class(engines.model.names, dataset, samples)
    validator = Validator(task_named(engines.model.task), samples, dataset.names, class_map, _val_options(options))
    analysis = _analysed(validator, engines, dataset)
    by_image: dict[str, list[Example]] = defaultdict(list)
    for example in analysis.figures.suspects:
        by_image[analysis.crops[id(example)].sample.path].append(example)
    found, may_add = [], engines.model.task != "detect" or not has_outlines(dataset)
    for examples in list(by_image.values())[: options.count]:
        crops = [analysis.crops[id(example)] for example in examples]
        sample = crops[0].sample
        objects = sample.objects
        if may_add:  # a plain box among outlines would make the data useless for segmenting
            for missing in (crop.prediction for crop in crops if not len(crop.label)):
                objects = objects.extended(as_labels(missing, sample.shape))
        found.append((replace(sample, objects=objects, unreviewed=True), examples))
    return found


def has_outlines(dataset: Dataset) -> bool:
    objects = (sample.objects for samples in dataset.splits.values() for sample in samples)
    return any(own.polygons is not None or own.masks is not None for own in objects)


def _val_options(options: InferenceOptions) -> ValOptions:
    return ValOptions(**{name: getattr(options, name) for name in _SHARED_OPTIONS}, verbose=options.verbose)


def _analysed(validator: Validator, engines: Engines, dataset: Dataset) -> Analysis:
    matches = validator.match(engines)
    scored = ScoredSplit(validator.samples, matches, validator.metrics(matches))
    return Analysis(Figures("", "", engines.model.task, imgsz=max(engines.model.size)), scored, dataset.source)
