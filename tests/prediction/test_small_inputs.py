"""Many small inputs, which go through the engine in groups."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from lookonce import YOLO
from lookonce.engines.sparse import SparseHead

OPTIONS = {"imgsz": 96, "precision": "fp32", "verbose": False}


@pytest.fixture
def group_sizes(monkeypatch):
    sizes, candidates = [], SparseHead.candidates

    def noting(head, images, *arguments):
        sizes.append(len(images))
        return candidates(head, images, *arguments)

    monkeypatch.setattr(SparseHead, "candidates", noting)
    return sizes


@pytest.mark.parametrize(("engine", "threads"), [("openvino", 2), ("onnxruntime", 1)])
@pytest.mark.parametrize("name", ["yolov8n-seg", "yolov8n-pose", "hituav-n-obb", "trashnet-n-cls"])
def test_each_image_gives_what_it_gives_alone(shared, group_sizes, name, engine, threads):
    model = YOLO(shared / f"weights/{name}.pt")
    photos = sorted((shared / "coco256/images/train2017").iterdir())[:70]  # of several shapes
    options = OPTIONS | {"engine": engine, "threads": threads, "conf": 0.02}
    together = model(photos, **options)
    assert max(group_sizes) >= 4 and any(result.probs or len(result) for result in together)
    for photo, result in zip(photos, together, strict=True):
        [alone] = model(photo, **options)
        for part in ("boxes", "keypoints", "obb", "probs"):
            if getattr(alone, part) is not None:
                np.testing.assert_allclose(getattr(result, part).data, getattr(alone, part).data, atol=0.02)
        if alone.masks is not None:
            assert np.mean(np.asarray(result.masks.data) != np.asarray(alone.masks.data)) < 1e-3


def test_an_unreadable_file_costs_its_group_nothing(tiny, group_sizes):
    Path("photos").mkdir()
    for number in range(64):
        cv2.imwrite(f"photos/{number:02}.png", np.full((50, 70, 3), number, np.uint8))
    Path("photos/05.png").write_text("broken")
    stream = tiny("photos", stream=True, threads=2, **OPTIONS)
    assert [result.orig_img[0, 0, 0] for result in stream] == [*range(5), *range(6, 64)]
    assert (len(stream.unreadable), max(group_sizes)) == (1, 4)


def test_large_originals_are_not_held_for_a_group(tiny, group_sizes):
    assert len(tiny([np.zeros((2400, 2400, 3), np.uint8)] * 32, threads=2, **OPTIONS)) == 32
    assert set(group_sizes) == {1}
