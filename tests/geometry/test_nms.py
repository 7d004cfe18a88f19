import numpy as np

from lookonce.geometry.boxes import area, intersection
from lookonce.geometry.nms import nms


def test_nms_is_the_greedy_one():
    random = np.random.default_rng(0)
    corners = random.uniform(-50, 100, (1500, 2))
    boxes, groups = np.hstack([corners, corners + random.uniform(20, 60, (1500, 2))]), random.integers(3, size=1500)
    shared = intersection(boxes, boxes)
    rivals = (shared / (area(boxes)[:, None] + area(boxes) - shared) > 0.5) & (groups[:, None] == groups)
    kept = []
    for index in range(1500):
        kept += [] if rivals[index, kept].any() else [index]
    assert nms(boxes, groups, 0.5, 10_000).tolist() == kept
    assert nms(boxes, groups, 0.5, 300).tolist() == kept[:300]
