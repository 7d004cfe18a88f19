import pickle

import cv2
import numpy as np
import pytest
from made_results import make_result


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
