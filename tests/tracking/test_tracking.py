import csv
import pickle
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from lap import lapjv
from support import numbered_frame, tiny_model, with_random_statistics, write_video

from lookonce import YOLO, LookonceError, Tracker
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.main import main
from lookonce.geometry.boxes import intersection
from lookonce.geometry.instances import Instances
from lookonce.geometry.rotated import upright_boxes
from lookonce.options.modes import TrackOptions
from lookonce.tasks import task_named
from lookonce.tracking import association
from lookonce.tracking.counting import LineCounter, ZoneCounter


def box(x, y=0, score=0.9, number=0, side=40):
    return [x, y, x + side, y + side, score, number]


def ids(frames, tracker=None, **options):
    tracker = tracker or Tracker()
    return [tracker.update(rows, **options)[:, 4].astype(int).tolist() for rows in frames]


def test_rows_in_and_out():
    tracker = Tracker()
    np.testing.assert_allclose(tracker.update([box(5, number=3)]), [[5, 0, 45, 40, 1, 0.9, 3]])
    assert tracker.update([]).shape == tracker.update([[1, 1, 1, 9, 0.9, 0]]).shape == (0, 7)
    for wrong in ([[1, 2, 3, 4, 0.5]], [box(np.nan)]):
        with pytest.raises(LookonceError, match="N × 6 finite"):
            tracker.update(wrong)
    with pytest.raises(LookonceError, match="A frame is"):
        tracker.update([], "frame.jpg")


def test_objects_that_pass_each_other_keep_their_ids():
    assert ids([box(4 * step), box(200 - 4 * step, 6)] for step in range(50)) == [[1, 2]] * 50


def test_empty_frames_age_a_track_and_no_id_comes_back():
    seen = [[box(0)]] * 40
    assert ids([*seen, *[[]] * 20, [box(0)]])[-1] == [1]
    assert ids([*seen, *[[]] * 200, [box(0)]])[-1] == [2]
    assert ids([*seen, *[[]] * 20, [box(0)]], elapsed=0.5)[-1] == [2]
    assert ids([*seen, [], [box(0)]], elapsed=0.9)[-1] == [1]
    assert ids(seen[:3], elapsed=60) == [[1]] * 3


def test_weak_detections_hold_a_track_but_start_none_and_middling_ones_take_a_while():
    assert ids([[box(0)], *[[box(0, score=0.15), box(99, score=0.15)]] * 30])[-1] == [1]
    slow = ids([[], *[[box(0, score=0.45)]] * 15])
    assert (slow[1], slow[-1]) == ([], [1])
    assert ids([[box(0, score=0.45)]]) == [[1]]  # what is there from the start has no earlier frame to prove it


def test_a_flicker_of_class_changes_neither_id_nor_class_and_a_second_box_is_no_second_track():
    tracker, frames = Tracker(), [[box(0, number=number)] for number in (2, 2, 2, 7, 2, 7, 7, 2)]
    frames.append([box(0, number=2), box(1, number=7)])
    assert [tracker.update(rows)[:, [4, 6]].tolist() for rows in frames] == [[[1, 2]]] * 9


def test_uneven_time_steps_are_followed():
    tracker, times = Tracker(), np.cumsum([0, *[1 / 30] * 15, 0.3, 0.03, 0.4])
    found = [
        tracker.update([box(200 * now)], elapsed=gap) for now, gap in zip(times, np.diff(times, prepend=0), strict=True)
    ]
    assert {int(rows[0, 4]) for rows in found} == {1}


def test_frames_undo_a_shaking_camera():
    scene = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8), (900, 600))

    def count_ids(tracker, with_frames):
        for x, y in np.random.default_rng(1).integers(0, 30, (30, 2)):
            frame = scene[y : y + 480, x : x + 640] if with_frames else None
            last = tracker.update([box(100 - x, 100 - y, side=16), box(300 - x, 200 - y, side=16)], frame)
        return last[:, 4].max()

    assert count_ids(Tracker(), True) == 2
    assert min(count_ids(Tracker(), False), count_ids(Tracker("bytetrack.yaml"), True)) > 2


def test_slanted_neighbours_are_separate_tracks():
    tracker = Tracker()
    for step in range(5):
        boxes = np.array([[100 + step + 9 * place, 100, 200, 6, 0.8] for place in range(3)])
        tracked = tracker.follow(Instances(upright_boxes(boxes), np.zeros(3, int), np.full(3, 0.9), rotated=boxes))
        assert tracked.ids.tolist() == [1, 2, 3]


def test_a_users_file_is_understood(capsys):
    Path("mine.yaml").write_text(
        "tracker_type: bytetrack\ntrack_buffer: 3\nnew_track_thresh: 0.95\nfuse_score: True\nwith_reid: False"
    )
    assert ids([[box(0)]], Tracker("mine.yaml")) == [[]]
    sure = [box(0, score=0.96)]
    assert [ids([sure, *[[]] * gap, sure], Tracker("mine.yaml"))[-1] for gap in (3, 4)] == [[1], [2]]
    assert "does not use fuse_score" in capsys.readouterr().err
    for text, message in [
        ("track_bufer: 3", "Did you mean 'track_buffer'"),
        ("with_reid: True", "looks"),
        ("match_thresh: 7", "range"),
    ]:
        Path("mine.yaml").write_text(text)
        with pytest.raises(LookonceError, match=rf"mine\.yaml.*{message}"):
            Tracker("mine.yaml")


def walking(path):
    return (
        Instances(np.array([[x - 10, y - 10, x + 10, y + 10.0]]), np.array([4]), ids=np.array([1])) for x, y in path
    )


@pytest.mark.parametrize(
    ("path", "directions"),
    [
        ([(50, 30), (50, 70)], ["in"]),
        ([(50, 70), (50, 50), (50, 30), (50, 70)], ["out", "in"]),
        ([(50, 30), *[(50, 49), (50, 51)] * 9, (50, 70)], ["in"]),
        ([(50, 30), (50, 51), (50, 30)], []),
        ([(50, 30), (150, 30), (150, 70), (50, 70)], []),
    ],
)
def test_a_line_counts_whole_crossings_between_its_ends(path, directions):
    counter = LineCounter(np.array([[0, 50], [100, 50.0]]))
    assert [crossing.direction for objects in walking(path) for crossing in counter.update(objects, {1})] == directions


def test_a_zone_bears_a_missed_detection_and_counts_a_visitor_once():
    counter, present = ZoneCounter(np.array([[0, 0], [100, 0], [0, 100]])), []
    inside, outside = walking([(20, 20), (80, 80)])
    for seconds, objects in [
        (0, outside),
        (1, inside),
        (1.1, inside[:0]),
        (1.2, outside),
        (2, inside),
        (3, inside[:0]),
    ]:
        counter.update(objects, {1}, seconds)
        present.append(counter.present[4])
    assert (present, counter.visited[4]) == ([0, 1, 1, 0, 1, 0], 1)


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
        *("a-2.counts.csv", "a-2.crossings.csv", "a-2.mp4", "a.counts.csv", "a.crossings.csv")
    ]


def test_cars_are_counted(shared, capsys):
    """The clip shows four cars: two drive up the picture, and two down."""
    model = YOLO(shared / "weights/yolov8n.pt")
    model.names = {number: f"={name}" for number, name in model.names.items()}
    guides = ["line=0,216,768,216", "zone=0,150,768,150,768,280,0,280"]
    assert main(["track", f"model={model.save('m')}", f"source={shared}/videos/car-detection.mp4", *guides]) == 0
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


@pytest.mark.parametrize("score", [0.26, 0.4, 0.6])
@pytest.mark.parametrize("speed", [0, 16])
def test_a_steady_weak_object_gets_an_id_within_five_frames(score, speed):
    assert ids([[], *([box(speed * step, score=score)] for step in range(30))])[5:] == [[1]] * 26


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


@pytest.mark.parametrize("lengths", [[55], [62, 62, 44, 42, 60, 41], [64, 42]])
def test_an_object_detected_as_two_classes_is_counted_once(lengths):
    """The truck's box is longer than the car's, by an amount that varies."""
    tracker, counter = Tracker(), LineCounter(np.array([[-99, 100], [99, 100.0]]))
    for step, length in enumerate(np.resize(lengths, 40)):
        rows = tracker.update([box(0, 4 * step, 0.85, 2), [0, 4 * step, length, 4 * step + 40, 0.8, 7]])
        counter.update(Instances(rows[:, :4], rows[:, 6].astype(int), ids=rows[:, 4].astype(int)), tracker.alive)
        assert rows[:, 4].tolist() == [1]
    assert counter.totals == {(2, "in"): 1}


def test_objects_of_two_classes_that_meet_or_ride_together_stay_two():
    assert ids([box(4 * step), box(200 - 4 * step, number=1)] for step in range(50)) == [[1, 2]] * 50
    assert ids([box(4 * step), box(4 * step, 11, number=1)] for step in range(20))[4:] == [[1, 2]] * 16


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
    assert (last.boxes.id.tolist(), last.overlay.line) == ([1], (0, 120, 288, 120))
    assert last.counts == {"circle": {"in": 0, "out": 0, "present": 1, "visited": 1}}


def test_the_trackers_memory_grows_with_the_objects_and_not_with_their_pairs():
    def peak_bytes(objects):
        tracker, rows = Tracker(), np.array([box(30 * (n % 40), 30 * (n // 40)) for n in range(objects)])
        tracemalloc.start()
        assert len(ids([rows] * 3, tracker)[-1]) == objects
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(100)  # which imports what is needed
    assert peak_bytes(1000) < 15 * peak_bytes(100)


@pytest.mark.parametrize("seed", range(5))
def test_sparse_pairs_and_matches_are_those_of_the_full_table(seed):
    from lookonce.tracking.neighbours import intersecting_pairs

    random = np.random.default_rng(seed)
    corners, sizes = random.integers(-200, 200, (2, 150, 2)), random.integers(1, 60, (2, 150, 2))
    sizes[:, 0] = 900
    first, second = np.concatenate([corners, corners + sizes], axis=2).astype(float)
    rows, columns = intersecting_pairs(first, second)
    np.testing.assert_array_equal([rows, columns], np.nonzero(intersection(first, second)))

    table = np.full((150, 150), 9.0)
    table[rows, columns] = random.integers(0, 13, len(rows)) / 10  # with ties, and some that are too dear
    matches = association.cheapest_matches(rows, columns, table[rows, columns], 150)
    best = lapjv(table, extend_cost=True, cost_limit=association.MAX_COST)[1]
    gains = [(association.MAX_COST - table[found >= 0, found[found >= 0]]).sum() for found in (matches, best)]
    assert len(set(matches) - {-1}) == np.count_nonzero(matches >= 0)
    assert gains[0] == pytest.approx(gains[1])


@pytest.mark.parametrize("options", [{}, {"nms": False}])
def test_a_model_like_yolo26_tracks_with_and_without_nms(options):
    save_weights(with_random_statistics(tiny_model("detect", like_yolo26=True).weights), Path("model.safetensors"))
    model, frame = YOLO("model.safetensors"), numbered_frame(5)
    detected = model(frame, max_det=5, imgsz=96, **options)[0].boxes.xyxy
    first, *_, last = model.track([frame] * 6, max_det=5, imgsz=96, **options)
    assert last.boxes.id.tolist() == first.boxes.id.tolist() == list(range(1, len(first) + 1))
    for tracked in last.boxes.xyxy:
        assert np.abs(detected - tracked).max(axis=1).min() < 0.01
