from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lookonce import YOLO
from lookonce.datasets.dataset import Sample
from lookonce.geometry import rotated
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.geometry.masks import OutlineMask, PixelMask, Window
from lookonce.geometry.matrices import shift
from lookonce.geometry.warping import move_objects
from lookonce.options.train import TrainOptions
from lookonce.training.data.augmentation import Augmenter, canvas_shape
from lookonce.training.data.crops import CropAugmenter
from lookonce.training.recipe import Situation, choose_recipe

# A red diamond on black, stored at half the size that its labels are in.
ROWS, COLUMNS = np.mgrid[:96, :128] + 0.5
IMAGE = np.dstack([0 * ROWS, 0 * ROWS, 255 * (np.abs(COLUMNS - 44) / 24 + np.abs(ROWS - 40) / 20 < 1)]).astype(np.uint8)
OUTLINE = np.fromiter([[np.array([[40.0, 80], [88, 40], [136, 80], [88, 120]])]], object, 1)
SAMPLE = Sample("", (192, 256), Instances(np.array([[40.0, 40, 136, 120]]), np.array([0]), polygons=OUTLINE))


def augmenter(**chosen):
    options = TrainOptions(**{"hsv_h": 0, "hsv_s": 0, "hsv_v": 0} | chosen)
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
    upright, weights = replace(SAMPLE, shape=(256, 192)), replace(YOLO("yolov8n.yaml").weights, image_size=320)
    assert canvas_shape([SAMPLE], weights, square=False) == (256, 320)
    assert (
        canvas_shape([SAMPLE, upright], weights, square=False)
        == canvas_shape([SAMPLE], weights, square=True)
        == (320, 320)
    )


def marked_scene(outlined):
    """A red rotated bar. Its left keypoint is on a green spot and its right one on a blue spot, above the middle."""
    box = np.array([[60.0, 44, 56, 30, 0.4]])
    outline = rotated.corners(box)[0]
    mask = OutlineMask([outline], (96, 128))
    image = np.zeros((96, 128, 3), np.uint8)
    image[mask.over(Window(0, 0, 128, 96))] = (0, 0, 255)
    points = np.array([[46.5, 34.5, 2], [76.5, 46.5, 2], [60.5, 52.5, 0]])
    for (x, y, _), colour in zip(points.astype(int).tolist(), [(0, 255, 255), (255, 0, 255)], strict=False):
        cv2.circle(image, (x, y), 4, colour, -1)
    objects = Instances(
        rotated.upright_boxes(box),
        np.zeros(1, int),
        polygons=object_column([[outline]]) if outlined else None,
        masks=object_column([mask if outlined else PixelMask(mask.pixels(), *mask.window[:2])]),
        keypoints=points[None],
        rotated=box,
    )
    return image, Sample("", (96, 128), objects)


GEOMETRY = {
    "degrees": st.sampled_from([0, 30, 180]),
    "shear": st.sampled_from([0, 8]),
    "perspective": st.sampled_from([0, 0.001]),
    "translate": st.sampled_from([0, 0.45]),
    "scale": st.sampled_from([0, 0.4]),
    "flipud": st.sampled_from([0, 0.5]),
}


@given(st.fixed_dictionaries(GEOMETRY), st.booleans(), st.booleans(), st.integers(0, 10**6))
def test_pixels_boxes_masks_keypoints_and_corners_move_together(options, mixing, outlined, seed):
    pixels, sample = marked_scene(outlined)
    columns, scheme = ("masks", "keypoints", "rotated"), KeypointScheme(3, 3, (1, 0, 2))
    maker = replace(
        augmenter(**options), samples=[sample], pixels_of=lambda _: pixels, columns=columns, keypoints=scheme
    )
    image, objects = maker.sample(0, np.random.default_rng(seed), mixing=mixing)
    red, claimed, square = image[..., 0] > 180, np.zeros((96, 128), bool), np.ones((5, 5), np.uint8)
    for index in range(len(objects)):
        mask = objects.masks[index].over(Window(0, 0, 128, 96))
        claimed |= mask
        assert not (mask & ~cv2.dilate(red.view(np.uint8), square).view(bool)).any()
        rows, columns = np.nonzero(mask)
        np.testing.assert_allclose(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], objects.boxes[index], atol=4
        )

        frame = rotated.axes(objects.rotated[index, 4:])[0]
        along = (np.column_stack([columns, rows]) + 0.5 - objects.rotated[index, :2]) @ frame.T
        slack = objects.rotated[index, 2:4] / 2 - [-along.min(axis=0), along.max(axis=0)]
        is_cut = mask[[0, -1]].any() or mask[:, [0, -1]].any()  # then a tip may be thinner than a pixel
        assert slack.min() > -1.5 and slack.max() < (15 if is_cut else 4)

        left, right, unlabelled = objects.keypoints[index]
        (ax, ay), (bx, by) = right[:2] - left[:2], unlabelled[:2] - left[:2]
        assert unlabelled[2] == 0 and ax * by - ay * bx > 0  # even in a mirror, left stays on the object's left
        for x, y, labelled in (left, right):
            assert bool(labelled) == (0 <= x <= 128 and 0 <= y <= 96)
            assert not labelled or image[min(int(y), 95), min(int(x), 127), 1:].max() > 200
    assert (red & ~cv2.dilate(claimed.view(np.uint8), square).view(bool)).sum() < 0.1 * 56 * 30 * 1.4**2 * 4


@settings(max_examples=60)
@given(st.sampled_from(["flip", "mixup"]), st.integers(0, 10**6))
def test_copy_paste_leaves_every_pixel_to_the_object_on_top(mode, seed):
    pixels, sample = marked_scene(outlined=True)
    maker = augmenter(copy_paste=1, copy_paste_mode=mode, translate=0.25, scale=0.2)
    maker = replace(maker, samples=[sample], pixels_of=lambda _: pixels, columns=("masks",))
    image, objects = maker.sample(0, np.random.default_rng(seed), mixing=False)
    owners = sum(mask.over(Window(0, 0, 128, 96)).astype(int) for mask in objects.masks)
    red = image[..., 0] > 127
    assert owners.max() == 1
    assert (red ^ (owners == 1)).sum() < 0.08 * red.sum()


def test_copy_paste_adds_objects():
    pixels, sample = marked_scene(outlined=True)
    maker = replace(
        augmenter(copy_paste=1, translate=0.4), samples=[sample], pixels_of=lambda _: pixels, columns=("masks",)
    )
    assert {len(maker.sample(0, np.random.default_rng(seed), mixing=False)[1]) for seed in range(20)} == {1, 2}


def test_crops_keep_their_class_and_vary():
    options = TrainOptions(recipe="classic")
    recipe = choose_recipe(Situation(1, 1, 1, 1, False, whole_images=True), options)
    maker = CropAugmenter([SAMPLE], lambda sample: IMAGE, (64, 64), options, recipe)
    samples = [maker.sample(0, np.random.default_rng(seed), mixing=True) for seed in range(60)]
    assert {(image.shape, *objects.classes) for image, objects in samples} == {((64, 64, 3), 0)}
    assert len({image.tobytes() for image, _ in samples}) == 60
