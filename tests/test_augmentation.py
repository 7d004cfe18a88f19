from dataclasses import replace

import numpy as np
import pytest

from lookonce.datasets.dataset import Sample
from lookonce.geometry.instances import Instances
from lookonce.geometry.warping import move_objects, shift
from lookonce.options.train import TrainOptions
from lookonce.training.augmentation import Augmenter, canvas_shape
from lookonce.training.recipe import Situation, choose_recipe

# A red diamond on black, stored at half the size that its labels are in.
ROWS, COLUMNS = np.mgrid[:96, :128] + 0.5
IMAGE = np.dstack([0 * ROWS, 0 * ROWS, 255 * (np.abs(COLUMNS - 44) / 24 + np.abs(ROWS - 40) / 20 < 1)]).astype(np.uint8)
OUTLINE = np.fromiter([[np.array([[40.0, 80], [88, 40], [136, 80], [88, 120]])]], object, 1)
SAMPLE = Sample("", (192, 256), Instances(np.array([[40.0, 40, 136, 120]]), np.array([0]), polygons=OUTLINE))


def augmenter(**given):
    options = TrainOptions(**{"hsv_h": 0, "hsv_s": 0, "hsv_v": 0} | given)
    recipe = replace(choose_recipe(Situation(1, 1, 1, 1, False), options), mosaic=1)
    return Augmenter([SAMPLE], lambda sample: IMAGE, (96, 128), options, recipe)


@pytest.mark.parametrize("mixing", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"flipud": 0.5, "translate": 0.4}, {"degrees": 90, "shear": 10}, {"perspective": 0.001}]
)
def test_boxes_follow_the_pixels(options, mixing):
    for seed in range(15):
        image, objects = augmenter(**options).sample(0, np.random.default_rng(seed), mixing=mixing)
        red = (image[..., 0] > 150) & (image[..., 1] < 60)
        unclaimed = red.copy()
        for box in objects.boxes:
            x1, y1, x2, y2 = np.rint(box).astype(int)
            unclaimed[max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = False
            rows, columns = np.nonzero(red[y1:y2, x1:x2])
            if min(x2 - x1, y2 - y1) > 8:
                np.testing.assert_allclose(
                    [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], [0, 0, x2 - x1, y2 - y1], atol=3
                )
        assert unclaimed.sum() < 60


def test_no_augmentation_is_exactly_the_image():
    image, objects = augmenter(scale=0, translate=0, fliplr=1).sample(0, np.random.default_rng(0), mixing=False)
    np.testing.assert_array_equal(image, IMAGE[:, ::-1, ::-1])
    np.testing.assert_allclose(objects.boxes, [[60, 20, 108, 60]])


def test_mixup_keeps_both_images_objects_and_colours_change():
    plain = {"scale": 0, "translate": 0, "fliplr": 0}
    mixing = augmenter(mixup=1, **plain)
    image, objects = replace(mixing, recipe=replace(mixing.recipe, mosaic=0)).sample(
        0, np.random.default_rng(0), mixing=True
    )
    assert len(objects) == 2
    recoloured, _ = augmenter(hsv_h=0.3, **plain).sample(0, np.random.default_rng(0), mixing=False)
    assert not np.array_equal(recoloured, image)
    np.testing.assert_array_equal(recoloured.max(axis=2), image.max(axis=2))


def test_slivers_go_and_tiny_objects_stay():
    objects = Instances(np.array([[0.0, 0, 52, 50], [40, 0, 80, 50], [60, 9, 61.5, 10.5]]), np.arange(3))
    assert move_objects(objects, shift(-50, 0), (96, 128)).classes.tolist() == [1, 2]


def test_canvas_has_the_images_proportions():
    upright = replace(SAMPLE, shape=(256, 192))
    assert canvas_shape([SAMPLE], 320, 32, square=False) == (256, 320)
    assert (
        canvas_shape([SAMPLE, upright], 320, 32, square=False)
        == canvas_shape([SAMPLE], 320, 32, square=True)
        == (320, 320)
    )
