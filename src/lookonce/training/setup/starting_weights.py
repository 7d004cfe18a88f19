"""The weights that a run starts from: the given ones, fitted to the data's classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookonce.checkpoints.loading import load_weights
from lookonce.checkpoints.weights import Weights, initial_weights
from lookonce.evaluation.classes import same_classes
from lookonce.geometry.types import Array
from lookonce.network.graph import Graph
from lookonce.network.passes.resizing import class_branch_widths, with_outputs, with_widths
from lookonce.options.train import TrainOptions
from lookonce.training.job import Data


def trained_donor(given: Weights, options: TrainOptions) -> Weights | None:
    """Return the pretrained weights to copy from, or None if the run starts from scratch."""
    donor = load_weights(options.pretrained)[0] if isinstance(options.pretrained, str) else given
    return donor if options.pretrained is not False and donor.is_trained else None


def starting_weights(graph: Graph, donor: Weights | None, data: Data, options: TrainOptions) -> tuple[Weights, Array]:
    """Fit a graph of one head to the data, and copy what fits from `donor`.

    Returns the weights, and for each class whether it starts from one of the donor's.
    """
    names, keypoints = data.names, data.keypoints
    graph = with_outputs(graph, len(names), (keypoints.count, keypoints.dimensions) if keypoints else None)
    if donor is None:
        return initial_weights(graph, names, options.seed), np.zeros(len(names), bool)

    donor_classes = _donor_classes(donor, names, options)
    known = donor_classes >= 0
    if options.recipe == "auto" or known.all():
        # The standard width depends on the number of classes, and another width would lose the whole trained branch.
        own_widths, donor_widths = class_branch_widths(graph), class_branch_widths(donor.graph)
        graph = with_widths(graph, {name: donor_widths[name] for name in own_widths if name in donor_widths})
    fresh = initial_weights(graph, names, options.seed)
    weights = replace(fresh.with_tensors_of(donor), names=tuple(names))

    ordinary_outputs = graph.head.branch_sets[0].class_outputs
    for output in graph.head.class_outputs:
        kernel = fresh.tensors[f"{output.name}.weight"]
        donor_kernel = donor.tensors.get(f"{output.name}.weight")
        fits = donor_kernel is not None and donor_kernel.shape[1:] == kernel.shape[1:]
        for name in output.tensor_shapes:
            weights.tensors[name] = fresh.tensors[name].copy()
            if fits:
                weights.tensors[name][donor_classes >= 0] = donor.tensors[name][donor_classes[donor_classes >= 0]]
        if output in ordinary_outputs:
            known &= fits
    return weights, known


def _donor_classes(donor: Weights, names: Sequence[str], options: TrainOptions) -> Array:
    """Return the donor's class that each of the data's starts from, or -1."""
    matches = same_classes(donor.names, names) if options.cls_remap else np.full(len(names), -1)
    may_be_renamed = len(donor.names) == len(names) and (matches < 0).all() and not options.keep_classes
    return np.arange(len(names)) if may_be_renamed else matches
