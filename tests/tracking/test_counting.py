import numpy as np
import pytest

from lookonce.geometry.instances import Instances
from lookonce.tracking.counting import LineCounter, Moment, ZoneCounter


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
    assert [
        crossing.direction for objects in walking(path) for crossing in counter.update(objects, {1}, Moment(1, 0))
    ] == directions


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
