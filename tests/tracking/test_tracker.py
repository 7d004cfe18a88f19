import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest
from made_detections import box

from lookonce import LookonceError, Tracker
from lookonce.geometry.instances import Instances
from lookonce.geometry.rotated import upright_boxes
from lookonce.tracking.counting import LineCounter, Moment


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


@pytest.mark.parametrize("score", [0.26, 0.4, 0.6])
@pytest.mark.parametrize("speed", [0, 16])
def test_a_steady_weak_object_gets_an_id_within_five_frames(score, speed):
    assert ids([[], *([box(speed * step, score=score)] for step in range(30))])[5:] == [[1]] * 26


@pytest.mark.parametrize("lengths", [[55], [62, 62, 44, 42, 60, 41], [64, 42]])
def test_an_object_detected_as_two_classes_is_counted_once(lengths):
    """The truck's box is longer than the car's, by an amount that varies."""
    tracker, counter = Tracker(), LineCounter(np.array([[-99, 100], [99, 100.0]]))
    for step, length in enumerate(np.resize(lengths, 40)):
        rows = tracker.update([box(0, 4 * step, 0.85, 2), [0, 4 * step, length, 4 * step + 40, 0.8, 7]])
        tracked = Instances(rows[:, :4], rows[:, 6].astype(int), ids=rows[:, 4].astype(int))
        counter.update(tracked, tracker.alive, Moment(1, 0))
        assert rows[:, 4].tolist() == [1]
    assert counter.totals == {(2, "in"): 1}


def test_objects_of_two_classes_that_meet_or_ride_together_stay_two():
    assert ids([box(4 * step), box(200 - 4 * step, number=1)] for step in range(50)) == [[1, 2]] * 50
    assert ids([box(4 * step), box(4 * step, 11, number=1)] for step in range(20))[4:] == [[1, 2]] * 16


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
