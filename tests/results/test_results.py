import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
import supervision

from lookonce import LookonceError, Result
from lookonce.geometry.instances import Instances, object_column
from lookonce.geometry.masks import PixelMask
from lookonce.media.loaded import FrameInfo, LoadedImage
from lookonce.results.drawing import class_colour


def make_result(names=("cat", "dog"), shape=(100, 200), rows=slice(None)):
    boxes = np.array([[10.0, 20, 50, 80], [100, 0, 200, 50]]) * shape[0] / 100
    found = Instances(boxes, np.array([1, 0]), np.array([0.9, 0.5]))[rows]
    return Result(LoadedImage("a/photo.png", np.zeros((*shape, 3), np.uint8), shape), found, dict(enumerate(names)), {})


def test_box_forms():
    boxes = make_result().boxes
    np.testing.assert_allclose(boxes.xywh[0], [30, 50, 40, 60])
    np.testing.assert_allclose(boxes.xyxyn[0], [0.05, 0.2, 0.25, 0.8])
    np.testing.assert_allclose(boxes.xywhn[0], [0.15, 0.5, 0.2, 0.6])
    assert boxes.id is None


def test_arrays_answer_tensor_calls():
    result = make_result()
    box = result.boxes[0]
    assert (int(box.cls), round(float(box.conf), 2), f"{box.conf[0]:.1f}", result.names[box.cls[0]]) == (
        1,
        0.9,
        "0.9",
        "dog",
    )
    assert type(box.conf[0].cpu().numpy()) is np.ndarray
    x1, y1, x2, y2 = box.xyxy[0].astype(int)
    assert cv2.rectangle(result.plot(boxes=False), (x1, y1), (x2, y2), (255, 0, 0)).any()
    assert (box.xyxy[0][2] - box.xyxy[0][0], str(box.cls[0]), int(box.cpu().numpy().cls)) == (40, "1.0", 1)
    assert box.xyxy.int().tolist() == result.boxes.cpu().numpy().xyxy[:1].tolist() == [[10, 20, 50, 80]]
    assert [len(part) for part in result] == [1, 1]
    assert result[result.boxes.conf < 0.6].verbose() == "1 cat"
    assert result.boxes.conf.max().item() == pytest.approx(0.9)


@pytest.mark.parametrize("count", [0, 2])
def test_supervision_accepts_a_result(count):
    detections = supervision.Detections.from_ultralytics(make_result(rows=slice(count)))
    assert list(detections["class_name"]) == ["dog", "cat"][:count]
    assert detections.xyxy.shape == (count, 4)


def test_files():
    result = make_result(names=("../up", "dog"))
    result.save_txt("out/photo.txt", save_conf=True)
    assert Path("out/photo.txt").read_text().splitlines()[0] == "1 0.15 0.5 0.2 0.6 0.9"
    result.save_crop("out/crops")
    result.save_crop("out/crops")
    crops = sorted(path.as_posix() for path in Path("out/crops").rglob("*.jpg"))
    assert crops == [f"out/crops/{name}/{stem}.jpg" for name in (".._up", "dog") for stem in ("im-2", "im")]
    assert cv2.imread(result.save()).shape == (100, 200, 3)
    assert json.loads(result.to_json())[0] == {
        "name": "dog",
        "class": 1,
        "confidence": 0.9,
        "box": {"x1": 10, "y1": 20, "x2": 50, "y2": 80},
    }


@pytest.mark.parametrize("height", [4, 100, 3000])
def test_drawing_fits_any_size_and_leaves_the_original(height):
    result = make_result(shape=(height, 2 * height))
    assert result.plot().any()
    assert not result.orig_img.any()
    assert not result.plot(boxes=False).any()
    assert tuple(result.plot(labels=False)[height // 2, round(height / 10)]) == class_colour(1)


def test_a_name_that_no_font_has_is_drawn_as_its_number():
    np.testing.assert_array_equal(make_result(names=("\U0010fffd",) * 2).plot(), make_result(names=("0", "1")).plot())


def test_show_without_a_screen_says_what_to_do(monkeypatch):
    monkeypatch.setattr(cv2, "currentUIFramework", lambda: "")
    with pytest.raises(LookonceError, match="opencv-python"):
        make_result().show()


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


def test_changed_boxes_stay_changed():
    result = make_result()
    result.boxes.xyxy[:, 0] += 5
    for box in result.boxes:
        box.cls[0] = 1
    result[-1].boxes.conf[0] = 0.25
    assert [(row["box"]["x1"], row["name"], row["confidence"]) for row in result.summary()] == [
        (15, "dog", 0.9),
        (105, "dog", 0.25),
    ]


def test_sorting_a_column_pairs_no_score_with_another_box():
    boxes = make_result().boxes
    before = boxes.data.tolist()
    for column in (boxes.conf, boxes.cls, boxes.data[:, 4], boxes.conf[:], boxes.conf.cpu().numpy(), boxes.xyxy[1]):
        column.sort()
    boxes.data.sort(axis=0)
    assert boxes.data.tolist() == before
    values, indices = boxes.cls.sort()
    assert (values.tolist(), indices.tolist()) == ([0, 1], [1, 0])
    assert boxes.cls.sort(descending=True).indices.tolist() == [0, 1]
    (copied := boxes.cls.copy()).sort()
    assert copied.tolist() == np.sort(boxes.cls).tolist() == np.unique(boxes.cls).tolist() == [0, 1]
    assert np.median(boxes.cls) == np.percentile(boxes.cls, 50) == 0.5
    assert boxes.data.tolist() == before


def test_boxes_selected_without_their_masks_are_an_error():
    result = segmented()
    result.boxes = result.boxes[1]
    assert result.verbose() == "1 cat"
    with pytest.raises(LookonceError, match="1 boxes but 2 masks"):
        result.summary()


def test_video_frame_is_kept_only_if_it_is_changed():
    reads = []

    def read_again():
        reads.append(1)
        return np.zeros((8, 8, 3), np.uint8)

    picture = LoadedImage("clip.mp4", np.zeros((8, 8, 3), np.uint8), (8, 8), read_again, FrameInfo(1, 0, 0.1))
    result = Result(picture, Instances(np.zeros((0, 4)), np.zeros(0, int)), {}, {})
    result.release_pixels()
    assert not result.orig_img.any()
    result.orig_img[:4] = 255
    assert result.plot()[:4].all()
    assert len(reads) == 2


def test_numpy_cannot_reorder_a_column_in_place():
    boxes = make_result().boxes
    before = boxes.data.tolist()
    for column in (boxes.conf, boxes.cls, boxes.data[:, 4], boxes.conf[:]):
        for reorder in (lambda values: np.asarray(values).sort(), np.random.shuffle, np.random.default_rng(0).shuffle):
            with pytest.raises(ValueError, match="read-only"):
                reorder(column)
    assert boxes.data.tolist() == before


def test_a_column_takes_arithmetic_in_place():
    boxes = make_result().boxes
    scores = boxes.conf
    scores *= 2
    scores.sort()
    np.clip(scores, 0, 1.5, out=scores)
    boxes.conf[boxes.cls == 0] -= 0.75
    boxes.cls.fill(3)
    boxes.xyxy[...] = 7
    assert boxes.data.tolist() == [[7, 7, 7, 7, 1.5, 3], [7, 7, 7, 7, 0.25, 3]]
    assert (boxes.conf * 2).int().tolist() == [3, 0]
    assert pickle.loads(pickle.dumps(boxes.conf)).tolist() == [1.5, 0.25]


@pytest.mark.parametrize("count", [1, 2])
def test_a_columns_numpy_is_a_copy_for_any_number_of_boxes(count):
    boxes = make_result(rows=slice(count)).boxes
    before = boxes.data.tolist()
    for column in (boxes.xyxy, boxes.conf):
        column.cpu().numpy()[...] = 0
    assert boxes.data.tolist() == before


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
