"""The comparison of two models on the same images."""

import numpy as np

from lookonce.evaluation.analysis.figures import Comparison
from lookonce.evaluation.bootstrap import difference
from lookonce.evaluation.scored_split import ScoredSplit


def compare_models(own: ScoredSplit, other: ScoredSplit, other_name: str, other_size: int) -> Comparison:
    """Compute how much higher `own` scores than `other`, with intervals from the same draws of images."""
    gain = {
        name: difference(score.scores, other.resampled[name].scores, score.images, score.examples)
        for name, score in own.resampled.items()
    }
    last_score = list(own.resampled)[-1]  # of masks or keypoints, where the task has them
    own_by_class, other_by_class = own.resampled[last_score].by_class, other.resampled[last_score].by_class
    gain_by_class = {}
    for number, name in own.metrics.names.items():
        if not np.isnan(own_by_class[number, 0]):
            images, objects = own.class_counts(number)
            gain_by_class[name] = difference(own_by_class[number], other_by_class[number], images, np.array([objects]))
    return Comparison(other_name, other_size, other.used_nms, other.intervals, gain, gain_by_class)
