import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_masks

from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.masks import OutlineMask, PixelMask, Window, joined_outline
from lookonce.geometry.run_lengths import decode_mask, encode_mask
from lookonce.tasks import segment

SEEDS = st.integers(0, 10**6)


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
