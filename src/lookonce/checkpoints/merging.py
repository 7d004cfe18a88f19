"""Models with several heads on one backbone: adding a head, and taking one out again."""

from collections.abc import Mapping
from dataclasses import replace

from lookonce.checkpoints.weights import Weights
from lookonce.geometry.types import Array
from lookonce.network.passes.merging import append_layers, layer_of, layers_of_head, renamed


def append_head(base: Weights, addition: Weights, shared_layers: int) -> Weights:
    """Merge two detectors that share their first layers into one with two heads.

    The classes of `addition` are numbered after those of `base`. What the result says of its training is `addition`'s.
    """
    graph, numbers = append_layers(base.graph, addition.graph, shared_layers)
    tensors = base.tensors | _moved_tensors(addition.tensors, numbers)
    return replace(addition, graph=graph, tensors=tensors, names=base.names + addition.names)


def single_head(weights: Weights, number: int) -> Weights:
    """Return the model of only this head, counted from 0, with its classes."""
    head_layers = weights.graph.head_layers
    if len(head_layers) == 1:
        return weights
    graph, numbers = layers_of_head(weights.graph, head_layers[number])
    first = sum(layer.head.classes for layer in weights.graph.layers[: head_layers[number]] if layer.head)
    names = weights.names[first : first + graph.head.classes]
    return replace(weights, graph=graph, tensors=_moved_tensors(weights.tensors, numbers), names=names)


def _moved_tensors(tensors: Mapping[str, Array], numbers: Mapping[int, int]) -> dict[str, Array]:
    """Return the tensors of these layers, under the layers' new numbers."""
    return {renamed(name, numbers): tensor for name, tensor in tensors.items() if layer_of(name) in numbers}
