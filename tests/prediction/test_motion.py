import pickle
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_scenes import BACKGROUND, frame_with
from support import tiny_model, with_random_statistics, write_video

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.main import main
from lookonce.geometry.boxes import iou
from lookonce.geometry.letterbox import Letterbox, LetterboxWindow
from lookonce.geometry.masks import Window
from lookonce.options.modes import PredictOptions
from lookonce.prediction.motion.windows import held_whole, windows_around
from lookonce.prediction.predictor import Predictor

PARKED = (500, 280, 600, 340, 1)


def boxes(result):
    return sorted(np.rint(np.asarray(result.boxes.xyxy)).tolist())


def work(results):
    return np.mean([result.speed["share"] for result in results])


def assert_same_as_whole_frames(model, frames, **options):
    moved, whole = model(frames, motion=True, **options), model(frames, **options)
    assert list(map(boxes, moved)) == list(map(boxes, whole))
    return moved


@pytest.mark.parametrize("threads", [1, 2])
def test_moving_and_standing_objects_are_found_for_a_part_of_the_work(finder, threads):
    frames = [frame_with(PARKED, (9 * step - 60, 40, 9 * step - 10, 90)) for step in range(85)]
    assert work(assert_same_as_whole_frames(finder, frames, threads=threads)) < 0.2


def test_an_object_that_stops_stays_and_keeps_its_id(finder):
    frames = [frame_with((min(8 * step, 200), 40, min(8 * step, 200) + 50, 90)) for step in range(100)]
    results = finder.track(frames, motion=True)
    assert all(result.boxes.id.tolist() == [1] for result in results)
    assert work(results[40:]) < 0.05


def test_a_small_object_is_found_at_once_and_a_slow_one_is_followed(finder):
    frames = [BACKGROUND] * 3 + [frame_with((300 + step // 4, 200, 306 + step // 4, 206)) for step in range(40)]
    for step, result in enumerate(finder(frames, motion=True)[3:]):
        np.testing.assert_allclose(boxes(result), [[300 + step // 4, 200, 306 + step // 4, 206]], atol=1)


def test_a_large_object_is_not_cut_by_the_window_around_its_edge(finder):
    assert_same_as_whole_frames(finder, [frame_with((100, 60, 420 + 5 * step, 200)) for step in range(9)])


@pytest.mark.parametrize("seed", range(4))
def test_random_traffic_is_found_as_in_whole_frames(finder, seed):
    random = np.random.default_rng(seed)
    starts, speeds, sides = (
        random.uniform(-100, 600, (3, 2)),
        random.uniform(-9, 9, (3, 2)),
        random.uniform(12, 90, (3, 2)),
    )
    corners = [starts * (1, 0.6) + speeds * min(step, 30) for step in range(40)]
    rows = [np.column_stack([own, own + sides, range(3)]).astype(int).tolist() for own in corners]
    frames = [frame_with(*own) for own in rows]
    for moved, whole in zip(finder(frames, motion=True), finder(frames), strict=True):
        assert len(moved) == len(whole)
        assert (iou(np.asarray(whole.boxes.xyxy), np.asarray(moved.boxes.xyxy)).max(axis=1, initial=0) > 0.8).all()


def noise(step):
    return cv2.add(frame_with(PARKED), np.random.default_rng(step).normal(0, 6, BACKGROUND.shape), dtype=cv2.CV_8U)


def light(step):
    return cv2.convertScaleAbs(frame_with(PARKED), alpha=1 + 0.07 * np.sin(step))


def clock(step):
    return cv2.putText(
        frame_with(PARKED), f"12:00:{step * 37:05}", (10, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.8, (255,) * 3, 2
    )


def leaves(step):
    frame = frame_with(PARKED)
    frame[:160, :256] = cv2.resize(np.random.default_rng(step).integers(40, 160, (20, 32), np.uint8), (256, 160))[
        ..., None
    ]
    return frame


@pytest.mark.parametrize("picture", [noise, light, clock, leaves])
def test_what_changes_for_nothing_costs_little(finder, picture):
    results = finder([picture(step) for step in range(80)], motion=True)
    assert all(len(result) == 1 for result in results)
    assert work(results[20:]) < 0.12


def test_an_object_among_leaves_is_found_within_ten_frames(finder):
    frames = [frame_with(*[(90, 60, 110, 80)] * (step >= 43), background=leaves(step)) for step in range(55)]
    assert [len(result) for result in finder(frames, motion=True)[52:]] == [2] * 3


def test_a_moving_camera_gets_whole_frames(finder):
    texture = np.random.default_rng(0).integers(0, 255, (48, 80), np.uint8).repeat(8, 0).repeat(8, 1)
    scene = frame_with(PARKED, background=texture[..., None].repeat(3, 2))
    assert work(assert_same_as_whole_frames(finder, [np.roll(scene, -4 * step, 1) for step in range(40)])) == 1


def test_persist_carries_the_scene_on_unless_the_options_change(finder):
    frame = frame_with(PARKED, (40, 40, 90, 90, 0, 0.4))

    def call(model=finder, **options):
        [result] = model(frame, motion=True, **options)
        return len(result), result.speed["share"]

    assert [call(), call(), call(persist=True), call(persist=True)] == [(2, 1), (2, 1), (2, 1), (2, 0)]
    assert [call(persist=True, conf=0.5), call(persist=True, conf=0.5)] == [(1, 1), (1, 0)]
    assert call(pickle.loads(pickle.dumps(finder)), persist=True, conf=0.5)[1] == 1


def test_an_abandoned_call_leaves_no_stale_scene(finder):
    frames = [BACKGROUND] + [frame_with(PARKED)] * 9
    results = finder(frames, motion=True, persist=True, stream=True, threads=2)
    assert not len(next(results))
    results.close()
    assert len(finder(frames[-1], motion=True, persist=True, threads=2)[0]) == 1


def test_each_video_and_each_size_starts_anew(finder):
    for name, objects in (("a.mp4", [PARKED]), ("b.mp4", [])):
        write_video(name, np.arange(4) / 25, picture=lambda _, objects=objects: frame_with(*objects))
    Path("c.mp4").write_bytes(b"broken")
    results = finder("*.mp4", motion=True)
    assert [(len(result), result.speed["share"]) for result in results[::4]] == [(1, 1), (0, 1)]
    frame = frame_with(PARKED)
    assert_same_as_whole_frames(finder, [frame, cv2.resize(frame, None, fx=2, fy=2), frame[:300]])


@pytest.mark.parametrize("options", [{"tile": 256, "imgsz": None}, {"augment": True}, {"rect": False}])
def test_tiles_and_other_views(finder, options):
    frames = [frame_with(PARKED, (20 * step, 40, 20 * step + 30, 70)) for step in range(25)]
    moved, whole = finder(frames, motion=True, **options), finder(frames, **options)
    for ours, theirs in zip(moved, whole, strict=True):
        np.testing.assert_allclose(boxes(ours), boxes(theirs), atol=2)
    assert work(moved) < 0.4


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_a_window_gives_what_the_whole_input_gives_there(task):
    """The network's view is small enough to fit in the window."""
    save_weights(with_random_statistics(tiny_model(task).weights), Path("m.safetensors"))
    model, image = YOLO("m.safetensors"), np.random.default_rng(0).integers(0, 255, (900, 1000, 3), np.uint8)
    predictor = Predictor(model._engines, PredictOptions(imgsz=640, iou=1, max_det=9000, precision="fp32"), 1)
    letterbox, window = Letterbox.fit(image.shape[:2], (640, 640), 16), Window(64, 32, 608, 560)
    pixels = letterbox.apply(image)
    whole, _ = predictor.detect(pixels, letterbox)
    part, _ = predictor.detect(pixels[window.within()].copy(), LetterboxWindow.of(letterbox, window))
    middle = np.flatnonzero((np.abs((part.boxes[:, :2] + part.boxes[:, 2:]) / 2 - (520, 450)) < 40).all(axis=1))
    assert len(middle)
    for row in middle[:5]:
        twin = np.abs(whole.boxes - part.boxes[row]).sum(axis=1).argmin()
        for column in ("boxes", "keypoints", "rotated"):
            if getattr(part, column) is not None:
                np.testing.assert_allclose(getattr(part, column)[row], getattr(whole, column)[twin], atol=0.05)
        if part.masks is not None:
            assert (part.masks[row].over(whole.masks[twin].window) == whole.masks[twin].pixels()).mean() > 0.99

    frames = [frame_with((9 * step, 40, 9 * step + 30, 70)) for step in range(8)]
    results = model.track(frames, motion=True, imgsz=640, max_det=4)
    assert all(len(result.masks or result.keypoints or result) == len(result) for result in results)


@pytest.mark.parametrize("seed", range(20))
def test_windows_hold_their_boxes_on_the_grid(seed):
    random = np.random.default_rng(seed)
    shape, stride = tuple(64 * random.integers(1, 12, 2)), (16, 32, 64)[seed % 3]
    corners = random.uniform(0, 1, (seed % 5 + 1, 2)) * shape[::-1]
    wanted = np.hstack([corners, np.minimum(corners + random.uniform(1, 70, corners.shape), shape[::-1])])
    windows = windows_around(wanted, shape, stride)
    assert held_whole(wanted, windows, shape).all()
    assert all(window & Window(0, 0, *shape[::-1]) == window for window in windows)
    assert not (np.array(windows) % stride).any()


def test_a_static_export_runs_whole_or_not_at_all(tiny):
    exported = YOLO(tiny.export("torchscript", imgsz=320))
    frames = [BACKGROUND, BACKGROUND, frame_with(PARKED)]
    assert [result.speed["share"] for result in exported(frames, motion=True)] == [1, 0, 1]


def test_a_classifier_is_refused():
    with pytest.raises(LookonceError, match="Leave out motion"):
        tiny_model("classify")(BACKGROUND, motion=True)


def test_real_cars_are_found_and_the_command_tells_the_share(shared, capsys):
    model, video = YOLO(shared / "weights/yolov8n.pt"), shared / "videos/street.mp4"
    whole, moved = (list(islice(model(video, stream=True, motion=motion), 60, 120)) for motion in (False, True))
    best = [
        iou(np.asarray(one.boxes.xyxy[one.boxes.conf >= 0.5]), np.asarray(other.boxes.xyxy)).max(axis=1, initial=0)
        for one, other in zip(whole, moved, strict=True)
    ]
    assert np.mean(np.concatenate(best) >= 0.5) > 0.95
    assert main(["track", f"model={model.ckpt_path}", f"source={video}", "motion", "vid_stride=99", "save=False"]) == 0
    assert "% of the work of 10 whole frames" in capsys.readouterr().err
