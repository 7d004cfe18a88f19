import numpy as np
import pytest

from lookonce.evaluation.analysis.comparison import compare_models
from lookonce.evaluation.matching import ImageMatches
from lookonce.evaluation.metrics.classification import ClassMetrics
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.geometry.instances import Instances
from lookonce.tasks import TASKS


@pytest.mark.parametrize(("wins", "is_told"), [(0, False), (4, False), (5, False), (8, True)])
def test_a_classifiers_verdict_agrees_with_the_sign_test(wins, is_told):
    def scored(mistakes):
        answers = [Instances(np.zeros((1, 4)), np.array([number]), np.ones(1)) for number in (0, 1)]
        ranks = [1] * mistakes + [0] * (200 - mistakes)
        matches = [ImageMatches(answers[0], answers[rank], (), rank) for rank in ranks]
        return ScoredSplit(matches, matches, ClassMetrics(TASKS["classify"], matches, {0: "a", 1: "b"}, {}))

    gain = compare_models(scored(0), scored(wins), "other", 64).gain["top-1"]
    assert (gain.low > 0) == is_told and gain.low < gain.value < gain.high
