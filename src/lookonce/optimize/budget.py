"""Whether a candidate has lost more than the user allows.

A search tries many candidates on one small split, and the fastest one that seems good enough is often a lucky one. So a
candidate is charged with its measured loss, and with what the luckiest of a few like it would have gained by chance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookonce.evaluation.bootstrap import Resampled
from lookonce.geometry.types import Array

# In standard errors of a loss. The best of three gains 0.85 of its own noise, and that is at most 0.7 of a loss's: the
# rest is the original's, which is the same for every candidate.
_LUCK = 0.5
_CLASS_BUDGETS = 3  # one class may lose so many times `max_drop`, beyond the noise of its few objects
FEWEST_OBJECTS = 5  # of a class, to tell anything about it


class Verdict(NamedTuple):
    """A candidate against the budget, in points. Of several measures, the one with the least slack counts."""

    drop: float  # as measured; negative for a gain
    margin: float  # the standard error of that
    slack: float  # how much more could be lost. Below 0, the candidate fails
    sacrificed: str | None  # a class that loses too much, however good the mean is

    @property
    def passes(self) -> bool:
        return self.slack >= 0 and self.sacrificed is None


@dataclass(frozen=True)
class Budget:
    original: Mapping[str, Resampled]  # the scores to keep, by measure
    max_drop: float  # in points
    names: Sequence[str]
    objects: Array  # of each class, in the images that are scored

    def verdict(self, scores: Mapping[str, Resampled]) -> Verdict:
        """Judge a candidate's scores, which are on the same draws of the same images as the original's."""
        losses = [_loss(self.original[name].scores, own.scores) for name, own in scores.items()]
        drop, margin = max(losses, key=lambda loss: loss[0] + _LUCK * loss[1])
        sacrificed = (
            self.names[number]
            for name, own in scores.items()
            for number in np.flatnonzero(self.objects >= FEWEST_OBJECTS).tolist()
            if self._is_sacrificed(self.original[name].by_class[number], own.by_class[number], self.objects[number])
        )
        return Verdict(drop, margin, self.max_drop - drop - _LUCK * margin, next(sacrificed, None))

    def _is_sacrificed(self, before: Array, after: Array, objects: int) -> bool:
        drop, margin = _loss(before, after)
        allowed = _CLASS_BUDGETS * self.max_drop
        noise = max(margin, 100 / objects)  # halves of the images cannot show the chance in a class that has few
        is_halved = drop > max(50 * before[0], allowed)
        return bool(drop > allowed + noise or is_halved)


def _loss(before: Array, after: Array) -> tuple[float, float]:
    """Return the points lost on all the images, and the standard error that the draws of half of them give."""
    drop, *on_halves = 100 * (before - after)
    on_halves = [value for value in on_halves if not np.isnan(value)]
    return float(np.nan_to_num(drop)), float(np.std(on_halves)) if on_halves else 0.0
