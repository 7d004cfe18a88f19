"""Each conversion takes a quarter of a minute, so most of these are slow tests."""

import json
import zipfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from exports import IMAGE, assert_alike, saved

from lookonce import YOLO, LookonceError

needs_converter = pytest.mark.skipif(not find_spec("litert_torch"), reason="needs the tflite extra")
COMMON = {"precision": "fp32", "rect": False, "max_det": 5, "imgsz": (64, 96)}


def interpreter(path):
    from ai_edge_litert.interpreter import Interpreter

    (opened := Interpreter(path)).allocate_tensors()
    return opened


@needs_converter
def test_coordinates_are_shares_of_the_input_and_the_metadata_travels_inside():
    model = saved("pose")
    path = model.export("tflite", imgsz=(64, 96))
    assert sorted(file.name for file in Path().iterdir()) == ["m.safetensors", "m.tflite", "tiny-pose.yaml"]
    assert json.loads(zipfile.ZipFile(path).read("metadata.json"))["kpt_shape"] == [3, 3]
    assert_alike(YOLO(path)([IMAGE, IMAGE], **COMMON)[1], model(IMAGE, **COMMON)[0])

    pixels = np.ascontiguousarray(IMAGE[:64, :96])
    images = pixels[None, ..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)
    [[output]] = interpreter(path).get_signature_runner()(args_0=images).values()
    best = output[:, output[4:8].max(axis=0).argmax()]
    expected = model(pixels, **COMMON)[0].keypoints.xy[0]
    np.testing.assert_allclose((best[8:].reshape(3, 3)[:, :2] * (96, 64)).clip(0, (96, 64)), expected, atol=0.01)


@needs_converter
def test_int8_convolves_in_8_bits_and_decodes_in_float(task_data):
    model = saved("segment")
    path = model.export("tflite", int8=True, data=task_data["segment"], imgsz=(64, 96), verbose=False)
    assert path == "m_int8.tflite"
    kernels = [
        tensor["dtype"] for tensor in interpreter(path).get_tensor_details() if tensor["shape"][1:3].tolist() == [3, 3]
    ]
    assert len(kernels) > 10 and set(kernels) == {np.int8}
    found, expected = (side(IMAGE, **COMMON | {"max_det": 1})[0] for side in (YOLO(path), model))
    assert found.masks is not None
    assert found.boxes.conf.tolist() == pytest.approx(expected.boxes.conf.tolist(), abs=0.05)


@needs_converter
@pytest.mark.slow
@pytest.mark.parametrize("like_yolo26", [False, True])
@pytest.mark.parametrize("task", ["detect", "segment", "obb", "classify"])
def test_every_task_predicts_as_its_source(task, like_yolo26):
    model, nms = saved(task, like_yolo26=like_yolo26), False if like_yolo26 else None
    common = COMMON | {"imgsz": 96, "nms": nms}
    exported = YOLO(model.export("litert", nms=nms, batch=1 + like_yolo26))
    assert_alike(exported(IMAGE, **common)[0], model(IMAGE, **common)[0])


@needs_converter
@pytest.mark.slow
def test_int8_keeps_a_real_models_score(shared):
    model, data = YOLO(YOLO(shared / "weights/bccd-n.pt").save("m")), shared / "bccd"
    exported = YOLO(model.export("tflite", int8=True, data=data, fraction=0.3, verbose=False))
    before, after = (side.val(data=data, plots=False, rect=False).box.map for side in (model, exported))
    assert after > before - 0.015


def test_refusals_name_their_cause():
    with pytest.raises(LookonceError, match="format=tflite has no half"):
        saved("detect").export("tflite", half=True)
    Path("other.tflite").write_bytes(b"\x1c\0\0\0TFL3")
    with pytest.raises(LookonceError, match=r"other\.tflite does not state its task"):
        YOLO("other.tflite")
