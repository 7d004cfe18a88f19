"""Savings that can be tried without any training: a smaller input, and fewer levels."""

from collections.abc import Callable
from dataclasses import replace

from lookonce.checkpoints.weights import Weights
from lookonce.network.passes.pruning import without_level

_SIZE_STEP = 0.88
_LEVEL_TOLERANCE = 0.3  # points


def take_shortcuts(
    weights: Weights, drop_of: Callable[[Weights], float], drop: float, tolerance: float, share: float
) -> Weights:
    """Shrink the input while that loses at most `tolerance` points, and then drop a level that hardly any object needs.

    `drop_of` scores weights, and `drop` is what it gives for these. Shrinking ends once the pixels are down to `share`.
    """
    limit, least_size = drop + tolerance, weights.image_size * share**0.5
    while weights.image_size > least_size and (smaller := _smaller(weights)):
        if (smaller_drop := drop_of(smaller)) > limit:
            break
        weights, drop = smaller, smaller_drop
    strides = weights.graph.head.strides
    for stride in (strides[0], strides[-1]) if len(strides) > 1 else ():
        fewer = replace(weights, graph=without_level(weights.graph, stride))
        if drop_of(fewer) <= drop + _LEVEL_TOLERANCE:
            return fewer
    return weights


def _smaller(weights: Weights) -> Weights | None:
    """Go to the next size down, a multiple of the stride. Training needs two cells a side at the coarsest level."""
    stride = weights.largest_stride
    size = min(round(_SIZE_STEP * weights.image_size / stride) * stride, weights.image_size - stride)
    return replace(weights, image_size=size) if size >= 2 * stride else None
