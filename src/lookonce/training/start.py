"""The weights that a run starts from: the given ones, fitted to the data's classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce.architecture.model_file import class_width
from lookonce.evaluation.classes import same_classes
from lookonce.geometry.types import Array
from lookonce.options.train import TrainOptions
from lookonce.weights.loading import load_model
from lookonce.weights.weights import Weights, initial_weights


def starting_weights(given: Weights, names: Sequence[str], options: TrainOptions) -> tuple[Weights, Array]:
    """The weights, and for each class whether they already know it."""
    donor = load_model(options.pretrained)[0] if isinstance(options.pretrained, str) else given
    pretrained = options.pretrained is not False and donor.is_trained
    rows = same_classes(donor.names, names) if options.cls_remap else np.full(len(names), -1)
    # The standard width depends on the number of classes, and another width would lose the whole trained branch.
    keep_width = pretrained and (options.recipe == "auto" or (rows >= 0).all())
    width = (
        donor.architecture.head.settings["class_width"] if keep_width else class_width(given.architecture, len(names))
    )
    fresh = initial_weights(given.architecture.with_head(classes=len(names), class_width=width), names, options.seed)
    known = np.zeros(len(names), bool)
    if not pretrained:
        return fresh, known

    weights = replace(fresh.with_tensors_of(donor), names=tuple(names))
    for _, output in weights.plan.outputs:
        kernel = donor.tensors.get(f"{output.name}.weight")
        fits = kernel is not None and kernel.shape[1] == width
        known = (rows >= 0) & fits
        for name in output.tensors:
            weights.tensors[name] = fresh.tensors[name].copy()
            if fits:
                weights.tensors[name][known] = donor.tensors[name][rows[known]]
    return weights, known
