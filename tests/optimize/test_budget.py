import numpy as np
import pytest

from lookonce.evaluation.bootstrap import Resampled
from lookonce.geometry.instances import Instances
from lookonce.optimize.agreement import agreement
from lookonce.optimize.budget import Budget
from lookonce.tasks import task_named

NAMES = ["fish", "shark", "puffin", "ray"]
NOISE = np.append(0, np.tile([-0.01, 0.01], 100))  # nothing on the whole split, and a point on each half


def scores(by_class, noise=0.0):
    by_draw = np.array(by_class)[:, None] + noise * NOISE
    return Resampled(by_draw.mean(axis=0), by_draw, 50, np.ones(4))


def verdict(after, noise=0.0, objects=100):
    budget = Budget({"box mAP": scores([0.6] * 4)}, 1.0, NAMES, np.full(4, objects))
    return budget.verdict({"box mAP": scores(after, noise)})


def test_a_candidate_is_charged_for_luck():
    assert verdict([0.595] * 4).passes
    lucky = verdict([0.595] * 4, noise=1.6)
    assert (lucky.drop, lucky.margin, lucky.slack) == pytest.approx((0.5, 1.6, -0.3))
    assert not lucky.passes


def test_no_class_is_sacrificed_for_the_mean():
    traded = verdict([0.63, 0.63, 0.51, 0.63])
    assert (traded.slack, traded.sacrificed, traded.passes) == (pytest.approx(1), "puffin", False)


def test_a_rare_class_may_lose_one_object_but_not_half_its_score():
    assert verdict([0.66, 0.66, 0.42, 0.66], objects=5).passes
    assert verdict([0.71, 0.71, 0.29, 0.71], objects=5).sacrificed == "puffin"


def test_every_measure_must_hold():
    original = {"box mAP": scores([0.6] * 4), "seg mAP": scores([0.5] * 4)}
    after = {"box mAP": scores([0.7] * 4), "seg mAP": scores([0.48] * 4)}
    assert Budget(original, 1.0, NAMES, np.full(4, 100)).verdict(after).slack == pytest.approx(-1)


def objects(*rows):
    """Each row is the left side of a box, its class and its score."""
    left, classes, confidences = np.reshape(rows, (-1, 3)).T
    return Instances(np.stack([left, 0 * left, left + 10, 0 * left + 10], axis=1), classes.astype(int), confidences)


def test_agreement_counts_only_confident_objects_and_needs_the_class():
    teacher = objects((0, 0, 0.9), (20, 0, 0.6), (40, 1, 0.7), (60, 0, 0.15), (80, 0, 0.3))
    model = objects((1, 0, 0.3), (20, 0, 0.9), (40, 0, 0.8), (60, 0, 0.9), (100, 0, 0.7), (120, 0, 0.3))
    found, confirmed = agreement(task_named("detect"), [model, objects()], [teacher, objects()], 2).values()
    assert (found.scores[0], confirmed.scores[0]) == pytest.approx((2 / 3, 2 / 4))
    assert found.by_class[:, 0].tolist() == [1, 0]
