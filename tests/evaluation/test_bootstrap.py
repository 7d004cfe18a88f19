from types import SimpleNamespace

import numpy as np
import pytest
from simulation import coverage, simulated_images

from lookonce.evaluation.bootstrap import average_precisions, draw_images, interval
from lookonce.evaluation.metrics.classification import ClassMetrics
from lookonce.evaluation.scorer import score
from lookonce.geometry.instances import Instances
from lookonce.tasks import TASKS


def test_a_draw_scores_as_its_images_would():
    images = simulated_images(np.random.default_rng(0), 30, crowds=True)
    draws = draw_images(30)[:, :4]
    resampled = average_precisions(score(images, 3).matching, 3, draws).scores
    for counts, value in zip(draws.T.astype(int), resampled, strict=True):
        drawn = [image for image, count in zip(images, counts, strict=True) if count]
        assert value == pytest.approx(score(drawn, 3).twelve_numbers()[0], abs=1e-6)


@pytest.mark.slow
def test_interval_covers_the_true_score():
    assert coverage(images=60, trials=100)[0] >= 0.93


def test_a_classifiers_interval_is_the_binomial_one():
    def one(number):
        return Instances(np.zeros((1, 4)), np.array([number]), np.ones(1))

    matches = [SimpleNamespace(truth=one(0), predictions=one(rank), rank=rank) for rank in [0] * 320 + [1] * 80]
    scores = ClassMetrics(TASKS["classify"], matches, {0: "a", 1: "b"}, {}).resampled(draw_images(400))["top-1"].scores
    assert interval(scores, 400) == pytest.approx((0.8, 0.8 - 0.039, 0.8 + 0.039), abs=0.006)
