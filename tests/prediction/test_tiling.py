import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import tiny_model

from lookonce import YOLO, LookonceError
from lookonce.cli.main import main
from lookonce.datasets.dataset import Sample
from lookonce.geometry import rotated
from lookonce.geometry.boxes import area, clip
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import PixelMask
from lookonce.geometry.matrices import shift
from lookonce.geometry.tiles import from_tile, join_tiles, tile_windows
from lookonce.geometry.warping import move_objects
from lookonce.media import images
from lookonce.options.train import TrainOptions
from lookonce.tasks.detect import box_iou
from lookonce.training.data.tile_crops import TileAugmenter
from lookonce.training.recipe import Situation, choose_recipe

SHAPE, SIDE = (520, 700), 200


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(64, 700))
def test_tiles_cover_the_image_and_overlap(height, width, side):
    windows = np.array(tile_windows((height, width), side))
    assert (windows[:, 2:] - windows[:, :2] == (min(width, side), min(height, side))).all()
    assert windows[0, :2].tolist() == [0, 0] and windows[-1, 2:].tolist() == [width, height]
    assert all(np.diff(np.unique(starts)).max(initial=0) <= 0.8 * side + 1 for starts in windows[:, :2].T)


def as_tiles_see(objects, random):
    """What a faultless detector finds in each tile, cut by its edges, with scores that say nothing."""
    windows, parts = tile_windows(SHAPE, SIDE), []
    for window in windows:
        seen = move_objects(objects, shift(-window.left, -window.top), window.shape)
        if seen.rotated is not None:
            seen = replace(seen, boxes=rotated.upright_boxes(seen.rotated))
        parts.append(from_tile(replace(seen, scores=random.uniform(0.3, 1, len(seen))), window))
    return parts, windows


def assert_each_once(found, truth, least):
    assert len(found) == len(truth)
    fit = box_iou(found, truth)
    assert sorted(fit.argmax(axis=1)) == list(range(len(truth))) and fit.max(axis=1).min() > least


@pytest.mark.parametrize("seed", range(20))
def test_a_crowd_across_the_seams_comes_out_once_and_whole(seed):
    """Neighbours overlap, and are wider than the tiles' overlap."""
    random = np.random.default_rng(seed)
    corners = np.mgrid[0:640:45, 0:450:55].reshape(2, -1).T + random.uniform(0, 8, (135, 2))
    boxes = clip(np.hstack([corners, corners + random.uniform(30, 60, corners.shape)]), SHAPE)
    truth = Instances(boxes, np.zeros(len(boxes), int))
    nothing = replace(truth, scores=np.ones(len(truth)))[:0]
    assert_each_once(join_tiles(*as_tiles_see(truth, random), nothing, SHAPE), truth, 0.89)


@pytest.mark.parametrize("whole_sees_it", [True, False])
def test_an_object_larger_than_the_tiles_has_one_mask_and_all_its_keypoints(whole_sees_it):
    flags = cv2.ellipse(np.zeros(SHAPE, np.uint8), (340, 260), (170, 120), 0, 0, 360, 1, -1) > 0
    mask, points = PixelMask(flags), np.array([[[190.0, 260, 1], [490, 260, 1], [340, 160, 1]]])
    truth = Instances(
        np.array([mask.window], float), np.zeros(1, int), np.ones(1), masks=object_column([mask]), keypoints=points
    )
    found = join_tiles(*as_tiles_see(truth, np.random.default_rng(0)), truth[: int(whole_sees_it)], SHAPE)
    assert_each_once(found, truth, 0.99)
    np.testing.assert_array_equal(found.masks[0].over(mask.window), mask.pixels())
    np.testing.assert_allclose(found.keypoints, points)


def test_the_whole_image_completes_what_tiles_see_only_part_of():
    truth = Instances(np.array([[100.0, 50, 600, 400], [20, 20, 40, 40]]), np.zeros(2, int), np.ones(2))
    parts, windows = as_tiles_see(truth[:1], np.random.default_rng(0))
    found = join_tiles([part[: int(index < 3)] for index, part in enumerate(parts)], windows, truth, SHAPE)
    assert_each_once(found, truth[:1], 0.99)  # the small one is the tiles' to find


def test_a_piece_that_is_taken_for_another_class_goes():
    truth = Instances(np.array([[130.0, 30, 300, 120]]), np.zeros(1, int), np.ones(1))
    parts, windows = as_tiles_see(truth, np.random.default_rng(0))
    parts[0] = replace(parts[0], classes=np.ones(1, int), boxes=parts[0].boxes - (8, 0, 0, 0))
    assert_each_once(join_tiles(parts, windows, truth[:0], SHAPE), truth, 0.99)


def test_ships_side_by_side_stay_apart():
    boxes = np.array([[120 + 19 * place, 150 + 2 * place, 110, 12, 0.8] for place in range(22)])
    truth = Instances(rotated.upright_boxes(boxes), np.zeros(22, int), np.ones(22), rotated=boxes)
    found = join_tiles(*as_tiles_see(truth, np.random.default_rng(0)), truth[:0], SHAPE)
    shares = rotated.intersection(found.rotated, boxes) / np.maximum(rotated.area(found.rotated)[:, None], 110 * 12)
    assert sorted(shares.argmax(axis=1)) == list(range(22)) and shares.max(axis=1).min() > 0.8


def test_tiles_find_what_the_whole_image_loses(shared):
    model, photo = (
        YOLO(shared / "weights/yolov8n-seg.pt"),
        cv2.imread(str(shared / "coco256/images/val2017/000000000785.jpg")),
    )
    sheet = np.full((2000, 2600, 3), 114, np.uint8)
    sheet[350 : 350 + len(photo), 700 : 700 + photo.shape[1]] = photo
    alone, tiled = model(photo, conf=0.5, classes=0)[0], model(sheet, conf=0.5, classes=0, tile=640)[0]
    assert len(alone) == len(tiled) == 1
    np.testing.assert_allclose(tiled.boxes.xyxy - (700, 350, 700, 350), alone.boxes.xyxy, atol=12)
    pixels = tiled.masks.data[0, 350 : 350 + len(photo), 700 : 700 + photo.shape[1]]
    assert (pixels & alone.masks.data[0]).sum() > 0.85 * (pixels | alone.masks.data[0]).sum()


def test_max_det_is_for_each_tile_unless_it_is_given(tiny):
    image = np.random.default_rng(0).integers(0, 255, (500, 500, 3), np.uint8)
    assert len(tiny(image, iou=0.95)[0]) <= 300 < len(tiny(image, tile=128, iou=0.95)[0])
    assert len(tiny(image, tile=128, max_det=7)[0]) == 7


@pytest.mark.parametrize("zoom", [1, 2])
def test_training_views_keep_the_resolution_and_cut_the_labels(zoom):
    pixels, corners = np.zeros((900, 1200, 3), np.uint8), np.mgrid[10:1150:70, 10:850:70].reshape(2, -1).T
    for x, y in corners:
        pixels[y : y + 30, x : x + 30] = 255
    sample = Sample("", (900, 1200), Instances(np.hstack([corners, corners + 30.0]), np.zeros(len(corners), int)))
    options = TrainOptions(tile=128 // zoom, scale=0, hsv_v=0)
    recipe = choose_recipe(Situation(1, 1, 1, 1, True), options)
    augmenter = TileAugmenter([sample], lambda sample: pixels, (128, 128), options, recipe, zoom=zoom)
    for seed in range(30):
        image, objects = augmenter.sample(0, np.random.default_rng(seed), mixing=True)
        assert (objects.boxes[:, 2:] - objects.boxes[:, :2]).max() <= 30 * zoom + 1e-6
        white = image[..., 0] > 127
        for x1, y1, x2, y2 in np.rint(objects.boxes).astype(int):
            assert white[y1:y2, x1:x2].mean() > 0.7
        assert abs(white.sum() - area(objects.boxes).sum()) < 400 * zoom**2  # slivers have no label


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_weights_remember_their_tile(task, task_data):
    model, before = tiny_model(task), sorted(task_data[task].rglob("*"))
    model.add_callback("on_fit_epoch_end", lambda trainer: setattr(trainer, "stop", True))
    model.train(data=task_data[task], epochs=2, tile=64, verbose=False)
    metrics = YOLO(model.ckpt_path).train(resume=True, epochs=2, verbose=False)
    assert sorted(task_data[task].rglob("*")) == before
    model, photo = YOLO(model.ckpt_path), task_data[task] / "images/val/000.jpg"
    assert model.val(data=task_data[task], engine="torch").fitness == pytest.approx(metrics.fitness)

    def count(model, **options):
        return len(model(photo, conf=0, **options)[0])

    assert count(model) == count(model, tile=64) > count(model, tile=False)
    assert count(YOLO(model.export())) > count(model, tile=0)
    assert model.track(photo, conf=0)[0].orig_shape == (96, 96)


def test_dota_trains_as_it_is(shared):
    """Its two images have no class in common."""
    options = {"data": shared / "exports/dota-raw", "tile": 256, "imgsz": 64, "epochs": 1, "conf": 0.5}
    with pytest.raises(LookonceError, match="no training image has any class that is scored"):
        tiny_model("obb").train(**options)
    assert tiny_model("obb").train(split="train", **options).images == 2


def test_wrong_tiles_are_refused(tiny, shapes):
    with pytest.raises(LookonceError, match="too small"):
        tiny.val(data=shapes, tile=8)
    with pytest.raises(LookonceError, match="exported for tile=96 only"):
        YOLO(YOLO(shutil.copy(tiny.ckpt_path, ".")).export()).val(data=shapes, tile=64)
    with pytest.raises(LookonceError, match="no mosaic"):
        tiny.train(data=shapes, tile=64, mosaic=1)
    with pytest.raises(LookonceError, match="whole images"):
        tiny_model("classify")(np.zeros((9, 9, 3), np.uint8), tile=64)


def test_check_and_the_report_advise_tiles(tiny, shapes, capsys):
    data = shutil.copytree(shapes.parent, Path("large"))
    for photo in data.glob("images/*/*"):
        cv2.imwrite(str(photo), cv2.resize(cv2.imread(str(photo)), (900, 900)))
        (data / "labels" / photo.parent.name / f"{photo.stem}.txt").write_text("0 0.5 0.5 0.02 0.02\n")
    main(["check", f"data={data}", "imgsz=96"])
    assert "tile=96" in capsys.readouterr().out
    assert "tile=96" in (tiny.val(data=data).save_dir / "report.html").read_text()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "ppm"])
def test_huge_images_are_decoded_in_place_to_the_same_pixels(suffix, monkeypatch):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (301, 77, 3), np.uint8)).save(path := Path(f"a.{suffix}"))
    expected = images.read_image(path)[0]
    monkeypatch.setattr(images, "_LARGE_PIXELS", 0)
    np.testing.assert_array_equal(images.read_image(path)[0], expected)
    with pytest.raises(LookonceError):
        images.read_image(path.read_bytes()[: path.stat().st_size // 2], name="cut")
