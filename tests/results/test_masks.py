import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from lookonce import LookonceError, Result
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import PixelMask
from lookonce.media.loaded import LoadedImage
from lookonce.results.masks import Masks


def segmented():
    masks = object_column([PixelMask(np.ones((10, 10), bool), left, 20) for left in (10, 110)])
    boxes = np.array([[10.0, 20, 20, 30], [110, 20, 120, 30]])
    found = Instances(boxes, np.array([1, 0]), np.array([0.9, 0.5]), masks=masks)
    return Result(
        LoadedImage("photo.png", np.zeros((100, 200, 3), np.uint8), (100, 200)), found, {0: "cat", 1: "dog"}, {}
    )


def mask_areas(result):
    return result.masks.data.sum(axis=(1, 2)).tolist()


def test_changed_masks_stay_changed():
    result = segmented()
    assert len(result.masks.xy[0]) == 4
    result.masks.data[0] = 0
    assert len(result.masks.xy[0]) == 0
    assert mask_areas(segmented()) == [100, 100]  # which takes the place of the first in memory
    assert mask_areas(result) == mask_areas(pickle.loads(pickle.dumps(result))) == [0, 100]
    assert mask_areas(result[[1, 0]]) == [100, 0]
    assert not result.plot(boxes=False)[:, :100].any()
    assert result.summary()[0]["segments"] == {"x": [], "y": []}


def test_masks_follow_an_array_that_is_held_and_a_row_that_is_indexed():
    result = segmented()
    for mask in result.masks:
        mask.data[0, 20] = 0
    assert mask_areas(result) == [90, 90]
    held = result.masks.data.numpy()[1]
    assert (mask_areas(segmented()), mask_areas(result[1])) == ([100, 100], [90])
    held[50:60, 50:60] = 1
    assert mask_areas(result) == [90, 190]
    result[[0]].masks.data[...] = 0  # a copy
    del held
    assert mask_areas(result) == [90, 190]


def test_boxes_selected_without_their_masks_are_an_error():
    result = segmented()
    result.boxes = result.boxes[1]
    assert result.verbose() == "1 cat"
    with pytest.raises(LookonceError, match="1 boxes but 2 masks"):
        result.summary()


def test_masks_follow_every_array_that_is_still_held():
    result = segmented()
    one = result.masks[1].data
    every = result.masks.data
    one[0, 50:60, 50:60] = 1
    every[1, 20, :] = 0
    assert mask_areas(result) == [100, 190]
    assert one.sum() == every[1].sum() == 190
    one[...] = 0
    del one, every
    assert mask_areas(result) == [100, 0]


@pytest.mark.parametrize("row, column, value, area", [(0, 0, 1, 101), (25, 15, 0, 99), (25, 15, 7, 100)])
def test_one_changed_pixel_is_kept_inside_and_outside_the_mask(row, column, value, area):
    result = segmented()
    result.masks.data[0, row, column] = value
    assert [mask.pixels().sum() for mask in result.masks.compact] == [area, 100]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_small_masks_take_memory_only_where_they_are_drawn():
    if "[always]" in "".join(map(Path.read_text, Path("/sys/kernel/mm").glob("transparent_hugepage/enabled"))):
        pytest.skip("the kernel gives huge pages unasked")

    def resident():
        return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024

    masks = Masks([PixelMask(np.ones((10, 10), bool), left, 20) for left in range(400)], (1000, 1000))
    before = resident()
    data = masks.data
    data[7, 999, 999] = 1
    assert [mask.pixels().sum() for mask in masks.compact[6:9]] == [100, 101, 100]
    assert resident() - before < data.nbytes / 4
