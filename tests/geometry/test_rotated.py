import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from shapely import Polygon

from lookonce.geometry import rotated
from lookonce.geometry.nms import nms

# Whole numbers and right angles, so that edges and corners often coincide.
PLACES, SIDES = st.integers(0, 6) | st.floats(0, 6), st.integers(1, 8) | st.floats(0.01, 30)

ANGLES = st.sampled_from([0, math.pi / 4, math.pi / 2, math.pi]) | st.floats(-4, 4)

ROTATED = st.lists(st.tuples(PLACES, PLACES, SIDES, SIDES, ANGLES), min_size=1, max_size=6).map(
    lambda rows: np.array(rows, float)
)


def by_shapely(first, second):
    one, other = (list(map(Polygon, rotated.corners(boxes))) for boxes in (first, second))
    shared = np.array([[a.intersection(b, grid_size=1e-9).area for b in other] for a in one])
    return shared / (rotated.area(first)[:, None] + rotated.area(second) - shared)


@given(ROTATED, ROTATED)
def test_rotated_iou_agrees_with_shapely(first, second):
    second = np.vstack([second, first])
    shared = rotated.intersection(first, second)
    ours = shared / (rotated.area(first)[:, None] + rotated.area(second) - shared)
    np.testing.assert_allclose(ours, by_shapely(first, second), atol=1e-5)


def test_rotated_nms_is_greedy_across_its_chunks(monkeypatch):
    monkeypatch.setattr("lookonce.geometry.nms._CHUNK", 16)
    random = np.random.default_rng(0)
    boxes, groups = random.uniform([0, 0, 10, 5, 0], [20, 20, 30, 15, 3], (90, 5)), random.integers(2, size=90)
    ious, kept = by_shapely(boxes, boxes) * (groups[:, None] == groups), []
    for index in range(90):
        kept += [] if (ious[index, kept] > 0.3).any() else [index]
    assert 10 < len(kept) < 60
    assert nms(boxes, groups, 0.3, 300).tolist() == kept
