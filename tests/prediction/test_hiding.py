from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from drawn_scenes import BACKGROUND, frame_with
from support import write_video

from lookonce import YOLO, LookonceError
from lookonce.geometry.masks import Window
from lookonce.media.loaded import FrameInfo, LoadedImage

UNSEEN = 0.01  # a score that no threshold passes


def place(step):
    return 20 + 7 * step, 100, 80 + 7 * step, 220


def walker(step, score=0.9):
    """A rectangle with a face of fine stripes."""
    frame = frame_with((*place(step), 0, score))
    left, top, right, _ = place(step)
    frame[top + 4 : top + 24, left + 4 : right - 4][:, np.arange(52) % 8 < 4] = 255
    return frame


def is_clear(frame, step):
    left, top, right, _ = place(step)
    return np.abs(np.diff(frame[top + 14, left + 4 : right - 4, 1].astype(int))).max() > 40


@pytest.mark.parametrize("mode", ["predict", "track"])
@pytest.mark.parametrize("motion", [False, True])
def test_no_frame_is_clear_before_between_or_after_the_detections(finder, mode, motion):
    seen = {*range(10, 20), *range(40, 50)}
    write_video("a.mp4", np.arange(75) / 25, picture=lambda step: walker(step, 0.9 if step in seen else UNSEEN))
    assert all(is_clear(result.orig_img, step) for step, result in enumerate(finder("a.mp4")))
    results = getattr(finder, mode)("a.mp4", blur="circle", motion=motion, save=True, save_frames=True)
    assert [result.frame for result in results] == list(range(1, 76))
    folder = Path(results[0].save_dir)
    saved = [frame.to_ndarray(format="bgr24") for frame in av.open(str(folder / "a.mp4")).decode()]
    for step, result in enumerate(results):
        pictures = [saved[step], cv2.imread(str(folder / f"a_frames/{step + 1}.jpg")), result.plot()]
        assert not is_clear(result.orig_img, step)
        assert step in seen or not any(is_clear(picture, step) for picture in pictures)
    assert np.abs(results[45].orig_img[300:].astype(int) - BACKGROUND[300:]).mean() < 3


@pytest.mark.parametrize(
    "options",
    [{}, {"classes": "triangle"}, {"max_det": 1}, {"agnostic_nms": True, "iou": 0}, {"roi": [300, 0, 640, 384]}],
)
def test_weak_and_unwanted_objects_are_hidden_and_not_reported(finder, options):
    frame = frame_with((500, 280, 600, 340, 1), background=walker(0, 0.1))
    before = frame.copy()
    [result] = finder(frame, blur=["circle"], **options)
    assert not is_clear(result.orig_img, 0)
    assert result.boxes.data.tolist() == finder(frame, **options)[0].boxes.data.tolist()
    assert (frame == before).all()


def test_crops_and_tiles_are_hidden_too(finder):
    [result] = finder(walker(0), blur=0, save_crop=True, tile=256, imgsz=None)
    [crop] = Path(result.save_dir).glob("crops/circle/*.jpg")
    assert np.abs(np.diff(cv2.imread(str(crop))[..., 1].astype(int), axis=1)).max() < 40


def test_frames_passed_one_by_one_are_hidden_after_a_detection(finder):
    frames = [walker(step, 0.9 if step < 5 else UNSEEN) for step in range(30)]
    results = [finder(frame, blur="circle", persist=True)[0] for frame in frames]
    results += finder.track(iter(frames), blur="circle")
    assert not any(is_clear(result.orig_img, step % 30) for step, result in enumerate(results))


def test_ctrl_c_loses_none_of_the_live_frames_that_wait(finder, monkeypatch):
    def rounds(self, most):
        for step in range(20):
            yield [
                LoadedImage("0", walker(step), (384, 640), frame_info=FrameInfo(step + 1, step / 10, 0.1, dropped=0))
            ]
        raise KeyboardInterrupt

    monkeypatch.setattr("lookonce.media.live.LiveSources.rounds", rounds)
    results = finder.track("0", blur="circle")
    assert [is_clear(result.orig_img, result.frame - 1) for result in results] == [False] * 20


def test_one_photo_does_not_blur_the_next(finder):
    assert (finder([walker(0), BACKGROUND], blur="circle")[1].orig_img == BACKGROUND).all()


def test_an_unknown_class_is_refused(finder):
    with pytest.raises(LookonceError, match="blur names 'circel'"):
        finder(BACKGROUND, blur="circel")


def test_real_people_are_covered_in_the_frames_around_them(shared):
    model, video = YOLO(shared / "weights/yolov8n.pt"), shared / "videos/one-by-one-person-detection.mp4"
    options = {"stream": True, "imgsz": 320, "vid_stride": 2, "verbose": False, "classes": "person"}
    clear, hidden = (list(islice(model(video, **options, **more), 20, 60)) for more in ({}, {"blur": "person"}))
    assert sum(map(len, clear)) > 20
    for number, result in enumerate(hidden):
        for near in clear[max(number - 3, 0) : number + 4]:
            for box in near.boxes.xyxy.tolist():
                part = result.orig_img[Window.around(box, result.orig_shape).within()]
                assert np.percentile(np.abs(cv2.Laplacian(part, cv2.CV_16S)), 95) <= 4
