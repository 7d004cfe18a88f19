"""YOLO11 and YOLO26, on real weights."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import tiny_model

import lookonce
from lookonce import YOLO
from lookonce.checkpoints.storage import save_weights

ROAD = {"conf": 0.003, "max_det": 5, "imgsz": 640}


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime", "torch"])
@pytest.mark.parametrize(
    ("weights", "options"),
    [
        ("yolo11n", {}),
        ("yolo26n", {}),
        ("yolo26n", {"nms": False}),
        ("yolo26n-seg-road", ROAD),
        ("yolo26n-seg-road", ROAD | {"nms": False}),
    ],
)
def test_predictions_are_the_references(shared, weights, options, engine):
    name = f"predictions-{weights}{'-no-nms' * ('nms' in options)}.json"
    references = json.loads((shared.parent / "reference/later-families" / name).read_text())
    model = YOLO(shared / f"weights/{weights}.pt")
    results = model([shared / image for image in references], engine=engine, precision="fp32", **options)
    for result, expected in zip(results, references.values(), strict=True):
        rows = np.reshape(expected["boxes"], (-1, 6))
        np.testing.assert_allclose(result.boxes.xyxy, rows[:, :4], atol=0.05)
        np.testing.assert_allclose(result.boxes.data[:, 4:], rows[:, 4:], atol=0.001)
        if expected.get("mask_pixels"):
            # These weak masks have many logits near 0, so small ones differ by a few pixels.
            np.testing.assert_allclose(result.masks.data.sum(axis=(1, 2)), expected["mask_pixels"], rtol=0.01, atol=8)


def test_nms_false_leaves_a_model_without_one_to_one_branches_as_it_is(tiny, shapes):
    photo = shapes.parent / "images/val/000.jpg"
    np.testing.assert_array_equal(tiny(photo, nms=False)[0].boxes.data, tiny(photo)[0].boxes.data)


def test_nothing_that_runs_a_graph_names_a_family():
    source = Path(lookonce.__file__).parent
    files = [
        file for folder in ("backends", "engines", "training", "export") for file in (source / folder).rglob("*.py")
    ]
    assert len(files) > 50
    words = ("yolo11", "yolo26", "c3k2", "c2psa", "c2f", "segment26", "pose26", "obb26")
    assert [file for file in files if any(word in file.read_text("utf-8").lower() for word in words)] == []


def test_a_box_whose_sides_cross_has_its_corners_in_order():
    weights = tiny_model("segment", like_yolo26=True).weights
    for level in weights.graph.head.levels:
        weights.tensors[f"{level.boxes.name}.bias"][:] = -1
    save_weights(weights, Path("crossed.safetensors"))
    [result] = YOLO("crossed.safetensors")(np.zeros((64, 64, 3), np.uint8), conf=0, imgsz=64)
    assert len(result.masks.data) > 10
    assert (result.boxes.xywh[:, 2:] > 0).all()
