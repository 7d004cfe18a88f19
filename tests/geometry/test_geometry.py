import math

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from shapely import Polygon

from lookonce.geometry import rotated
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.masks import OutlineMask, PixelMask, Window, joined_outline
from lookonce.geometry.nms import nms
from lookonce.geometry.run_lengths import decode_mask, encode_mask
from lookonce.tasks import segment

# Whole numbers and right angles, so that edges and corners often coincide.
PLACES, SIDES = st.integers(0, 6) | st.floats(0, 6), st.integers(1, 8) | st.floats(0.01, 30)
ANGLES = st.sampled_from([0, math.pi / 4, math.pi / 2, math.pi]) | st.floats(-4, 4)
ROTATED = st.lists(st.tuples(PLACES, PLACES, SIDES, SIDES, ANGLES), min_size=1, max_size=6).map(
    lambda rows: np.array(rows, float)
)
SEEDS = st.integers(0, 10**6)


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


def test_rotated_suppression_is_greedy_across_its_chunks(monkeypatch):
    monkeypatch.setattr("lookonce.geometry.nms._CHUNK", 16)
    random = np.random.default_rng(0)
    boxes, groups = random.uniform([0, 0, 10, 5, 0], [20, 20, 30, 15, 3], (90, 5)), random.integers(2, size=90)
    overlaps, kept = by_shapely(boxes, boxes) * (groups[:, None] == groups), []
    for index in range(90):
        kept += [] if (overlaps[index, kept] > 0.3).any() else [index]
    assert 10 < len(kept) < 60
    assert nms(boxes, groups, 0.3, 300).tolist() == kept


@given(SEEDS)
def test_outlines_and_run_lengths_are_those_of_pycocotools(seed):
    random, shape = np.random.default_rng(seed), (23, 31)
    parts = [random.uniform(0, (31, 23), (random.integers(3, 9), 2)).round(seed % 3) for _ in range(1 + seed % 2)]
    theirs = coco_masks.merge(coco_masks.frPyObjects([part.ravel().tolist() for part in parts], *shape))
    encoded = encode_mask(OutlineMask(parts, shape), shape)
    assert encoded["counts"] == theirs["counts"].decode()
    assert encode_mask(decode_mask(encoded, shape), shape) == encoded


def test_one_polygon_keeps_every_part():
    flags = np.zeros((40, 60), bool)
    flags[2:12, 3:20] = flags[25:38, 40:55] = flags[30, 5] = True
    parts = PixelMask(flags).outlines()
    filled = cv2.fillPoly(np.zeros((40, 60), np.uint8), [joined_outline(parts).astype(np.int32)], 1).view(bool)
    assert len(parts) == 3
    assert (filled >= flags).all()
    assert (filled & ~flags).sum() < 60  # the bridges, as OpenCV draws them


@given(SEEDS, st.sampled_from([(64, 96), (50, 96), (211, 333), (30, 41)]))
def test_a_cropped_mask_is_that_of_resizing_the_whole(seed, shape):
    random, letterbox = np.random.default_rng(seed), Letterbox.fit(shape, (96, 96), 32)
    prototypes = random.normal(size=(letterbox.padded[0] // 4, letterbox.padded[1] // 4, 4)).astype(np.float32)
    box = np.sort(random.uniform(-5, 100, (2, 2)), axis=0).reshape(1, 4).astype(np.float32)
    candidates = Candidates(box, np.ones((1, 1)), np.ones((1, 4), np.float32), prototypes)
    found = segment.decode(candidates, Selection(0, 1, 1, None, False, False), letterbox)

    (top, left), (height, width) = letterbox.offset, letterbox.resized
    logits = cv2.resize(prototypes.sum(axis=2), letterbox.padded[::-1])[top : top + height, left : left + width]
    logits, (rows, columns) = cv2.resize(logits, shape[::-1]), np.indices(shape)
    x1, y1, x2, y2 = found.boxes[0]
    expected = (logits > 0) & (columns >= x1) & (columns < x2) & (rows >= y1) & (rows < y2)
    differing = found.masks[0].over(Window(0, 0, shape[1], shape[0])) != expected
    assert not (differing & (np.abs(logits) > 0.05))[2:-2, 2:-2].any()
