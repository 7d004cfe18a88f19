"""What `nms=False` does on an export."""

import numpy as np
import onnx
import pytest
from support import tiny_model

from lookonce import YOLO
from lookonce.errors import UsageError

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
EVERYTHING = {"conf": 0, "max_det": 5}


def export(task="detect", *, like_yolo26, **options):
    return YOLO(tiny_model(task, like_yolo26=like_yolo26).save("model")).export(imgsz=64, **options)


@pytest.mark.parametrize("options", [{}, {"nms": True, "conf": 0}, {"format": "openvino"}])
def test_an_export_without_its_one_to_one_branches_refuses(options):
    model = YOLO(export(like_yolo26=True, **options))
    with pytest.raises(UsageError, match=r"model.* exported without its one-to-one branches"):
        model(IMAGE, nms=False)
    assert len(model(IMAGE, **EVERYTHING)[0]) == 5


@pytest.mark.parametrize(("like_yolo26", "options"), [(False, {}), (True, {"nms": False})])
def test_other_exports_are_unchanged(like_yolo26, options):
    model = YOLO(export(like_yolo26=like_yolo26, **options))
    [found], [expected] = model(IMAGE, nms=False, **EVERYTHING), model(IMAGE, **EVERYTHING)
    assert len(found) == 5
    np.testing.assert_array_equal(found.boxes.data, expected.boxes.data)


def test_an_export_of_ultralytics_is_recognised_by_its_description():
    stored = onnx.load(export(like_yolo26=True))
    metadata = {entry.key: entry.value for entry in stored.metadata_props if entry.key != "lookonce"}
    onnx.helper.set_model_props(stored, metadata | {"description": "Ultralytics YOLO26n model trained on coco.yaml"})
    onnx.save(stored, "theirs.onnx")
    with pytest.raises(UsageError, match="one-to-one branches"):
        YOLO("theirs.onnx")(IMAGE, nms=False)
