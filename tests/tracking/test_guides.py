import csv
from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_scenes import BACKGROUND, frame_with
from support import write_video

from lookonce import LookonceError
from lookonce.cli.main import main
from lookonce.geometry.instances import Instances
from lookonce.options.modes import TrackOptions
from lookonce.tracking.counting import Moment
from lookonce.tracking.visits import Visits

ZONES = {"door": [102, 0, 202, 384], "=till": [402, 0, 640, 384]}
GATE = {"gate": [302, 384, 302, 0]}


def video(xs):
    """25 frames a second of a square whose centre is at each x in turn, or which is absent."""

    def picture(step):
        return BACKGROUND if xs[step] is None else frame_with((xs[step] - 30, 100, xs[step] + 30, 160))

    return write_video("a.mp4", np.arange(len(xs)) / 25, picture=picture)


def rows(ending):
    with open(f"runs/detect/track/a.{ending}.csv") as file:
        return list(csv.reader(file))


def events(results):
    return [event for result in results for event in result.events]


@pytest.mark.parametrize("motion", [False, True])
def test_events_and_dwell_times_are_right_to_one_frame(finder, motion):
    xs = [*range(40, 150, 5), *[150] * 50, *range(150, 500, 5)]
    results = finder.track(video(xs), zone=ZONES, line=GATE, motion=motion)
    entered, left, crossed, at_till = (1 + int(np.argmax(np.array(xs) > edge)) for edge in (102, 202, 302, 402))
    found = events(results)
    assert [(event.kind, event.name, event.id, event.direction) for event in found] == [
        *[("entered", "door", 1, None), ("left", "door", 1, None)],
        *[("crossed", "gate", 1, "in"), ("entered", "=till", 1, None)],
    ]
    np.testing.assert_allclose([event.frame for event in found], [entered, left, crossed, at_till], atol=1)
    assert [event.seconds for event in found] == pytest.approx([(event.frame - 1) / 25 for event in found])
    assert found[1].dwell == pytest.approx((left - entered) / 25, abs=0.041)
    assert results[59].dwell == {"door": {1: pytest.approx((60 - entered) / 25, abs=0.041)}, "=till": {}}
    assert results[-1].counts == {
        "gate": {"circle": {"in": 1, "out": 0}},
        "door": {"circle": {"present": 0, "visited": 1}},
        "=till": {"circle": {"present": 1, "visited": 1}},
    }

    assert [row[4:6] for row in rows("events")[3:]] == [
        ["crossed", "gate"],
        ["entered", "'=till"],
        ["remained", "'=till"],
    ]
    assert float(rows("events")[-1][-1]) == pytest.approx((len(xs) - at_till) / 25, abs=0.041)
    assert rows("counts")[:2] == [
        ["name", "class", "in", "out", "present", "visited"],
        ["gate", "circle", "1", "0", "", ""],
    ]
    assert [row[-1] for row in rows("crossings") + rows("zone")] == ["line", "gate", "zone", "door", "door", "'=till"]


def test_a_visit_lasts_through_misses_and_trembling_and_ends_when_the_object_was_last_seen(finder):
    xs = [190] * 20 + [None] * 8 + [195, 199] + [201, 204] * 10 + [199, 195] + [190] * 8 + [None] * 50
    found = events(finder.track(video(xs), zone=ZONES["door"]))
    assert [(event.kind, event.name, event.frame) for event in found] == [("entered", "zone", 1), ("left", "zone", 61)]
    assert found[1].dwell == pytest.approx(60 / 25)
    assert rows("zone")[0] == ["frame", "seconds", "class", "present"]


def test_fractions_and_a_file_of_options_count_the_same(finder):
    Path("camera.yaml").write_text("line: [0.47, 1, 0.47, 0]\nzone:\n  door: [0.16, 0, 0.315, 1]")
    last = finder.track(video(range(40, 500, 10)), cfg="camera.yaml")[-1]
    assert last.counts == {"line": {"circle": {"in": 1, "out": 0}}, "door": {"circle": {"present": 0, "visited": 1}}}


def test_a_visit_goes_on_over_calls_that_persist(finder):
    frame = frame_with((120, 100, 180, 160))
    results = [finder.track(frame, zone=ZONES, persist=True)[0] for _ in range(31)]
    assert results[-1].dwell["door"] == {1: pytest.approx(1)}
    assert len(Path("runs/detect/track/frames.events.csv").read_text().splitlines()) == 2
    finder.tracking.finish()
    assert Path("runs/detect/track/frames.events.csv").read_text().endswith("remained,door,,1.0\n")


def test_an_outage_is_no_dwell_time():
    visits, inside = (
        Visits(np.array([[0, 0], [99, 0], [0, 99]])),
        Instances(np.ones((1, 4)), np.zeros(1, int), ids=np.ones(1, int)),
    )
    for frame in range(10):
        visits.update(inside, {1}, Moment(frame, frame / 5))
    _, [visit] = visits.update(inside[:0], set(), now := Moment(10, 9000))
    assert visit.seconds_until(now) == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"zone": {"door": [1, 2, 3]}}, "The zone 'door' takes three or more points"),
        ({"zone": {"door": [5, 5, 5, 90]}}, "around an area"),
        ({"zone": {"door": "left"}}, "must be a list of numbers"),
        ({"zone": {"": [0, 0, 9, 9]}}, "a name of its own"),
        ({"zone": {}}, "a name of its own"),
        ({"zone": "{door: [0, 0"}, "is not valid"),
        ({"zone": "{a: [0, 0, 9, 9], a: [1, 1, 9, 9]}"}, "is not valid"),
        ({"line": {"gate": [1, 1, 1, 1]}}, "two different points"),
        ({"zone": "absent.yaml"}, "absent.yaml"),
        ({"zone": ZONES, "roi": "dor"}, "Did you mean 'door'"),
    ],
)
def test_bad_shapes_are_refused(options, message):
    with pytest.raises(LookonceError, match=message):
        TrackOptions.parse(options)


def test_the_command_draws_the_grid_and_the_zones_in_place(capsys):
    video([100, 200])
    assert main(["zones", "source=a.mp4", "frame=2", "zone={door: [333, 55, 555, 333]}", "mask=0,0.9,0.1,1"]) == 0
    picture = cv2.imread(capsys.readouterr().out.split()[-1]).astype(int)
    assert picture[130, 210, 2] > 200 and picture[130, 110, 2] < 150
    assert (picture[222, 332:335] @ (-1, 0, 1)).max() > 100
    assert main(["zones", "source=a.mp4", "frame=3"]) == 1
