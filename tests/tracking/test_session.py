import csv
import pickle
from pathlib import Path

import numpy as np
import pytest
from made_detections import box
from support import numbered_frame, tiny_model, with_random_statistics, write_video

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.main import main
from lookonce.geometry.instances import Instances
from lookonce.options.modes import TrackOptions
from lookonce.tasks import task_named


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_every_kind_of_object_is_tracked_and_each_stream_has_its_own_ids(task):
    save_weights(with_random_statistics(tiny_model(task).weights), Path("model.safetensors"))
    model, options = YOLO("model.safetensors"), {"max_det": 3, "imgsz": 96, "iou": 0.1}
    for name in ("a.mp4", "b.mp4"):
        write_video(name, np.arange(12) / 25, picture=lambda number: np.full((64, 96, 3), 99, np.uint8))
    results = model.track(["a.mp4", "b.mp4"], save=True, save_mot=True, save_txt=True, **options)
    for result in (results[11], results[23]):
        assert sorted((result.obb or result.boxes).id.int().tolist()) == [1, 2, 3]
        assert {entry["track_id"] for entry in result.summary()} == {1, 2, 3}
        assert len(result.masks or result.keypoints or result) == 3
    rows = np.loadtxt(f"runs/{task}/track/b.mot.txt", delimiter=",")
    assert (rows.shape[1], rows[-3:, 0].tolist()) == (10, [12] * 3)

    frame = results[0].orig_img
    assert [len(model.track(frame, persist=True, **options)[0]) for _ in range(12)][-1] == 3
    assert len(pickle.loads(pickle.dumps(model)).track(frame, persist=True, **options)[0]) == 3
    nothing = model.track(frame, conf=1)[0]
    assert (nothing.boxes if nothing.obb is None else nothing.obb).id is None


def test_a_restart_replaces_no_counts_and_a_streams_files_share_their_name(tiny_weights):
    write_video("a.mp4", np.arange(3) / 25)
    for save in (False, True):
        YOLO(tiny_weights).track("a.mp4", line=[0, 9, 90, 9], save=save, exist_ok=True, max_det=1)
    assert sorted(file.name for file in Path("runs/detect/track").iterdir()) == [
        *("a-2.counts.csv", "a-2.crossings.csv", "a-2.events.csv", "a-2.mp4"),
        *("a.counts.csv", "a.crossings.csv", "a.events.csv"),
    ]


def test_cars_are_counted(shared, capsys):
    """The clip shows four cars: two drive up the image, and two down."""
    model = YOLO(shared / "weights/yolov8n.pt")
    model.names = {number: f"={name}" for number, name in model.names.items()}
    options = ["line=0,216,768,216", "zone=0,150,768,150,768,280,0,280", "vid_stride=2", "imgsz=416"]
    assert main(["track", f"model={model.save('m')}", f"source={shared}/videos/car-detection.mp4", *options]) == 0
    with open("runs/detect/track/car-detection.counts.csv") as file:
        counts = list(csv.DictReader(file))
    assert [sum(int(row[part]) for row in counts) for part in ("in", "out", "present", "visited")] == [2, 2, 0, 4]
    assert all(row["class"].startswith("'=") for row in counts)
    assert len(Path("runs/detect/track/car-detection.crossings.csv").read_text().splitlines()) == 5
    assert capsys.readouterr().out.splitlines()[-len(counts) - 1].split() == [
        "source",
        "class",
        "in",
        "out",
        "present",
        "visited",
    ]


def detecting(monkeypatch, rows_in):
    """Let every model find the rows (x1, y1, x2, y2, score, class) that `rows_in` gives for a frame's shape."""

    def decode(candidates, selection, letterbox):
        rows = np.array(rows_in(letterbox.original), float).reshape(-1, 6)
        rows = rows[rows[:, 4] > selection.conf]
        return Instances(rows[:, :4], rows[:, 5].astype(int), rows[:, 4])

    monkeypatch.setitem(vars(task_named("detect")), "decode", decode)


def test_an_object_above_a_given_conf_gets_an_id(tiny, monkeypatch):
    detecting(monkeypatch, lambda shape: [box(0, score=0.12)])
    frames = [numbered_frame(0)] * 5
    assert [len(tiny.track(frames, **options)[-1]) for options in ({}, {"conf": 0.1})] == [0, 1]
    Path("mine.yaml").write_text("new_track_thresh: 0.5")
    assert not len(tiny.track(frames, conf=0.1, tracker="mine.yaml")[-1])


LEFT, RIGHT = [(0, 0), (40, 0), (40, 60)], [(50, 0), (90, 0), (90, 60)]


@pytest.mark.parametrize(
    "zone",
    [
        [LEFT, RIGHT],
        np.array([LEFT, RIGHT]),
        [np.ravel(LEFT), np.ravel(RIGHT)],
        [[0, 0, 40, 60], [50, 0, 90, 60]],
        str([LEFT, RIGHT]),
        "[0,0,40,0,40,60] [50,0,90,0,90,60]",
    ],
)
def test_two_zones_are_never_joined(zone):
    with pytest.raises(LookonceError, match="several zones"):
        TrackOptions.parse({"zone": zone})


def test_one_zone_may_be_written_in_many_ways():
    contour = np.array(LEFT)[:, None]
    for zone in (LEFT, [LEFT], iter(LEFT), contour, np.ravel(LEFT), str(LEFT), "0,0,40,0,40,60", "0 0 40 0 40 60"):
        assert TrackOptions.parse({"zone": zone}).zone == (0, 0, 40, 0, 40, 60)


def test_mot_files_count_pixels_from_one(tiny, monkeypatch):
    detecting(monkeypatch, lambda shape: [box(0, 10)])
    tiny.track(numbered_frame(0), save_mot=True)
    assert Path("runs/detect/track/frames.mot.txt").read_text() == "1,1,1.00,11.00,40.00,40.00,0.900,-1,-1,-1\n"


def test_tracks_and_guides_follow_a_change_of_size(tiny, monkeypatch):
    detecting(monkeypatch, lambda shape: [box(shape[1] / 2, shape[0] / 4, side=shape[0] / 4)])
    frames = [np.zeros((64 * scale, 96 * scale, 3), np.uint8) for scale in (1, 1, 3, 3)]
    last = tiny.track(frames, line=[0, 40, 96, 40], zone=[40, 0, 96, 0, 96, 40, 40, 40])[-1]
    assert (last.boxes.id.tolist(), last.overlay.lines["line"].tolist()) == ([1], [[0, 120], [288, 120]])
    assert last.counts == {"circle": {"in": 0, "out": 0, "present": 1, "visited": 1}}


@pytest.mark.parametrize("options", [{}, {"nms": False}])
def test_a_model_like_yolo26_tracks_with_and_without_nms(options):
    save_weights(with_random_statistics(tiny_model("detect", like_yolo26=True).weights), Path("model.safetensors"))
    model, frame = YOLO("model.safetensors"), numbered_frame(5)
    detected = model(frame, max_det=5, imgsz=96, **options)[0].boxes.xyxy
    first, *_, last = model.track([frame] * 6, max_det=5, imgsz=96, **options)
    assert last.boxes.id.tolist() == first.boxes.id.tolist() == list(range(1, len(first) + 1))
    for tracked in last.boxes.xyxy:
        assert np.abs(detected - tracked).max(axis=1).min() < 0.01
