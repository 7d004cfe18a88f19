"""The weights that a run starts from: the given ones, fitted to the data's classes."""

from dataclasses import replace

import numpy as np

from lookonce.architecture.model_file import class_width, with_keypoints
from lookonce.architecture.plan import unroll
from lookonce.architecture.rows import Architecture
from lookonce.evaluation.classes import same_classes
from lookonce.geometry.types import Array
from lookonce.options.train import TrainOptions
from lookonce.training.job import Data
from lookonce.weights.loading import load_weights
from lookonce.weights.weights import Weights, initial_weights


def trained_donor(given: Weights, options: TrainOptions) -> Weights | None:
    """The weights to copy from, unless the run starts from scratch."""
    donor = load_weights(options.pretrained)[0] if isinstance(options.pretrained, str) else given
    return donor if options.pretrained is not False and donor.is_trained else None


def starting_weights(
    architecture: Architecture, donor: Weights | None, data: Data, options: TrainOptions
) -> tuple[Weights, Array]:
    """The weights, and for each class whether it starts from one of the donor's."""
    names, keypoints = data.names, data.keypoints
    if keypoints:
        architecture = with_keypoints(architecture, keypoints.count, keypoints.dimensions)
    width, rows = class_width(architecture, len(names)), np.full(len(names), -1)
    if donor is not None:
        rows = same_classes(donor.names, names) if options.cls_remap else rows
        if (
            len(donor.names) == len(names) and (rows < 0).all() and not options.keep_classes
        ):  # renamed perhaps, or never named
            rows = np.arange(len(names))
        # The standard width depends on the number of classes, and another width would lose the whole trained branch.
        same_kind = bool(donor.plan.levels) == bool(unroll(architecture).levels)
        if same_kind and (options.recipe == "auto" or (rows >= 0).all()):
            width = donor.architecture.head.settings["class_width"]
    fresh = initial_weights(architecture.with_head(classes=len(names), class_width=width), names, options.seed)
    if donor is None:
        return fresh, rows >= 0

    weights, known = replace(fresh.with_tensors_of(donor), names=tuple(names)), rows >= 0
    for output in weights.plan.class_outputs:
        kernel = donor.tensors.get(f"{output.name}.weight")
        fits = kernel is not None and kernel.shape[1] == width
        known &= fits
        for name in output.tensors:
            weights.tensors[name] = fresh.tensors[name].copy()
            if fits:
                weights.tensors[name][rows >= 0] = donor.tensors[name][rows[rows >= 0]]
    return weights, known
