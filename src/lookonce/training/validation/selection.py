"""Which weights are `best`: the latest, unless the highest-scoring ones beat them by more than the validation noise.

On few images, the highest of many scores is mostly luck, and later weights are usually the better ones.
"""

from collections.abc import Callable

import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.geometry.types import Array

# The peak's lead must exceed so many standard errors, and this share of one image's part in the score. The second
# matters on a handful of images, which may agree by chance, so that their standard error is too low.
_STANDARD_ERRORS, _SHARE_OF_AN_IMAGE = 2, 0.25


class Selection:
    """Tracks `peak`, the weights with the highest fitness so far, and `best`, the ones that the user gets.

    Each epoch is compared with the peak, so that a slow decline cannot pass as many small steps of noise.
    """

    def __init__(self, best: Weights, peak: Weights, validate: Callable[[Weights], ScoredSplit]) -> None:
        self.best, self.peak, self._validate = best, peak, validate
        # Weights from before this process began are validated only if their results are needed.
        self._best_results: ScoredSplit | None = None
        self._peak_results: ScoredSplit | None = None

    def add(self, latest: Weights, results: ScoredSplit) -> None:
        """Choose again, given a new epoch's weights, with their score, and their validation results."""
        if not self.peak.score or results.metrics.fitness > self.peak.score:  # until anything is found, later is better
            self.peak, self._peak_results = latest, results
        if self.peak is latest or not self._peak_beats(results):
            self.best, self._best_results = latest, results
        else:
            self.best, self._best_results = self.peak, self._peak_results

    def best_results(self) -> ScoredSplit:
        """Return the validation results of `best`. All ranks must call this, since it may validate."""
        return self._best_results or self._validate(self.best)

    def _peak_beats(self, latest: ScoredSplit) -> bool:
        # Starting weights that no epoch has beaten were not picked from many by luck, so they need no margin.
        if not self.peak.epoch:
            return True
        self._peak_results = self._peak_results or self._validate(self.peak)
        lead, *leads_on_halves = _fitness_by_draw(self._peak_results) - _fitness_by_draw(latest)
        noise = _STANDARD_ERRORS * np.nanstd(leads_on_halves) + _SHARE_OF_AN_IMAGE / len(latest.samples)
        return bool(lead > noise)


def _fitness_by_draw(results: ScoredSplit) -> Array:
    """Return the fitness on all the images, and then on fixed random halves. A half without objects gives NaN."""
    return np.mean([measure.scores for measure in results.resampled.values()], axis=0)
