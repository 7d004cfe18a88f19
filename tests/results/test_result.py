import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import supervision
from made_results import make_result

from lookonce import Result
from lookonce.geometry.instances import Instances
from lookonce.media.loaded import FrameInfo, LoadedImage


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


def test_video_frame_is_kept_only_if_it_is_changed():
    reads = []

    def read_again():
        reads.append(1)
        return np.zeros((8, 8, 3), np.uint8)

    image = LoadedImage("clip.mp4", np.zeros((8, 8, 3), np.uint8), (8, 8), read_again, FrameInfo(1, 0, 0.1))
    result = Result(image, Instances(np.zeros((0, 4)), np.zeros(0, int)), {}, {})
    result.release_pixels()
    assert not result.orig_img.any()
    result.orig_img[:4] = 255
    assert result.plot()[:4].all()
    assert len(reads) == 2
