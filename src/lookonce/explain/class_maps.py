"""Heat maps of where in the image each of the likeliest classes scores."""

from typing import NamedTuple

import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.explain.drawing import heat_map, normalised
from lookonce.explain.trace import Trace, by_level
from lookonce.geometry.array_ops import sigmoid, softmax
from lookonce.geometry.types import Array
from lookonce.network.heads.head import ABSENT_CLASS_LOGIT

_CLASSES_SHOWN = 4


class RankedClass(NamedTuple):
    name: str
    probability: float
    image: str | None


class LevelMap(NamedTuple):
    stride: int
    highest_score: float
    image: str


def activation_maps(weights: Weights, traced: Trace, image: Array) -> list[RankedClass]:
    """Rank a classifier's likeliest classes, each with its class activation map (CAM).

    A logit is the mean of what the last layer makes of each position of the feature map, and those terms are the map.
    """
    probabilities = softmax(traced.class_logits)[0]
    kernel = weights.tensors[f"{weights.graph.head.outputs[0].name}.weight"]
    ranking = []
    for number in np.argsort(-probabilities)[:_CLASSES_SHOWN].tolist():
        drawn = None
        if traced.before_pooling is not None:
            drawn = heat_map(image, normalised(np.einsum("c,cyx->yx", kernel[number], traced.before_pooling)))
        ranking.append(RankedClass(weights.names[number], float(probabilities[number]), drawn))
    return ranking


def score_maps(weights: Weights, traced: Trace, image: Array) -> list[tuple[str, list[LevelMap]]]:
    """List a detector's highest-scoring classes by name, each with its scores on every level that predicts it."""
    head, classes = weights.graph.head, []
    for number in np.argsort(-traced.class_logits.max(axis=0))[:_CLASSES_SHOWN].tolist():
        levels = []
        logits_by_level = by_level(traced.class_logits[:, number], head, image.shape[:2])
        for stride, logits in zip(head.strides, logits_by_level, strict=True):
            if (logits != ABSENT_CLASS_LOGIT).any():
                scores = sigmoid(logits)
                levels.append(LevelMap(stride, scores.max(), heat_map(image, scores)))
        classes.append((weights.names[number], levels))
    return classes
