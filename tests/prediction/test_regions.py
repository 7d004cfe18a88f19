from pathlib import Path

import numpy as np
import pytest
from drawn_scenes import frame_with
from support import write_video

from lookonce import LookonceError

FRAME = frame_with((40, 40, 90, 90), (500, 280, 600, 340, 1))


@pytest.mark.parametrize(
    "left", [[0, 0, 320, 384], [0, 0, 0.5, 1], "0,0,0.5,0,0,1", {"a": [0, 0, 99, 99], "b": [9, 9, 80, 80]}]
)
def test_a_region_keeps_or_removes_its_objects(finder, left):
    [within], [masked] = finder(FRAME, roi=left), finder(FRAME, mask=left)
    assert (within.boxes.cls.tolist(), masked.boxes.cls.tolist()) == ([0], [1])
    assert (within.orig_img == FRAME).all()
    assert (masked.orig_img[40:90, 40:90] == 114).all() and FRAME[50, 50, 2] > 200


def test_a_mask_lasts_in_frames_that_are_read_again_and_what_moves_there_costs_nothing(finder):
    write_video("a.mp4", np.arange(9) / 25, picture=lambda step: frame_with((9 * step, 40, 9 * step + 50, 90)))
    results = finder("a.mp4", mask=[0, 0, 0.5, 0.5], motion=True)
    assert all((result.orig_img[:192, :320] == 114).all() for result in results)
    assert sum(result.speed["share"] for result in results) == 1


def test_they_may_name_zones(finder):
    Path("zones.yaml").write_text("door: [0, 0, 0.5, 1]\nno: [[320, 0], [640, 0], [640, 384], [320, 384]]")
    assert finder.track(FRAME, zone="zones.yaml", roi="no")[0].boxes.cls.tolist() == [1]
    assert not len(finder.track(FRAME, zone=Path("zones.yaml"), mask="door,no")[0])
    assert np.asarray(finder(FRAME, roi="zones.yaml")[0].boxes.cls).size == 2


def test_predict_knows_the_zones_of_a_cfg_and_the_limit_comes_after_the_region(finder):
    Path("camera.yaml").write_text("zone: {left: [-0.1, -0.1, 0.5, 1.05], right: [0.5, 0, 1, 1]}\nroi: left")
    for number, options in enumerate(({}, {"roi": "right"})):
        assert finder(FRAME, cfg="camera.yaml", max_det=1, **options)[0].boxes.cls.tolist() == [number]


@pytest.mark.parametrize("mask", [[0, 0.5, 640, 1], [700, 400, 900, 600]])
def test_a_mask_that_would_hide_nothing_is_refused(finder, mask, capsys):
    with pytest.raises(LookonceError, match="mask lies outside the 640×384 image"):
        finder(FRAME, mask=mask)
    finder.track(FRAME, zone=mask, line=[0, 9, 640, 9])
    assert capsys.readouterr().err.count("lies outside") == 1
