"""The confusion matrix, laid out to fit the page."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from lookonce.evaluation.analysis.figures import Figures

_CLASSES_SHOWN, _CLASSES_ON_DEMAND = 14, 100
_OTHER_CLASSES, _BACKGROUND = -2, -1  # their rows and columns


class ConfusionMatrix(NamedTuple):
    """Rows are labels and columns predictions: `names`, then any other classes together, then the background."""

    names: list[str]
    others: int  # how many classes share a row and a column
    cells: list[list[int]]


def confusion_matrices(figures: Figures) -> list[ConfusionMatrix]:
    """Return a small matrix, and a large one too if the small one cannot hold all classes."""
    small = _matrix(figures, _CLASSES_SHOWN)
    return [small, _matrix(figures, _CLASSES_ON_DEMAND)] if small.others else [small]


def _matrix(figures: Figures, most_classes: int) -> ConfusionMatrix:
    """Lay out the matrix. Of more classes than fit, it names those that are most often taken for each other."""
    mix_ups: Counter[str] = Counter()
    for labelled, predicted, count in figures.confusions:
        is_mix_up = labelled and predicted and labelled != predicted
        for name in filter(None, (labelled, predicted)):
            mix_ups[name] += count if is_mix_up else 0
    names = list(mix_ups) if len(mix_ups) <= most_classes else [name for name, _ in mix_ups.most_common(most_classes)]
    others = len(mix_ups) - len(names)

    indices: dict[str | None, int] = {name: index for index, name in enumerate(names)}
    indices[None] = _BACKGROUND
    side = len(names) + (2 if others else 1)
    cells = np.zeros((side, side), int)
    for labelled, predicted, count in figures.confusions:
        cells[indices.get(labelled, _OTHER_CLASSES), indices.get(predicted, _OTHER_CLASSES)] += count
    return ConfusionMatrix(names, others, cells.tolist())
