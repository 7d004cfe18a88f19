"""Poses and tracker output are told from polygons."""

import cv2
import numpy as np
import pytest
from made_datasets import ROWS, SETTINGS, add, assert_refused, read, write

from lookonce.datasets.findings import Findings
from lookonce.datasets.formats.yolo.polygon_check import check_polygons
from lookonce.datasets.formats.yolo.rows import parse_rows


def scattered_boxes(count=30):
    random = np.random.default_rng(0)
    return np.hstack([random.uniform(0.2, 0.8, (count, 2)), random.uniform(0.1, 0.3, (count, 2))])


def add_rows(rows):
    add("set/a.png", "set/a.txt", "".join("0 " + " ".join(f"{value:g}" for value in row) + "\n" for row in rows))


@pytest.mark.parametrize(("count", "dimensions"), [(1, 2), (2, 2), (17, 2), (2, 3), (4, 3)])
def test_poses_without_kpt_shape_are_not_polygons(count, dimensions):
    boxes = scattered_boxes()
    offsets = np.random.default_rng(1).uniform(-0.5, 0.5, (len(boxes), count, 2))
    points = np.ones((len(boxes), count, dimensions))
    points[..., :2] = boxes[:, None, :2] + offsets * boxes[:, None, 2:]
    add_rows(np.hstack([boxes, points.reshape(len(boxes), -1)]))
    assert_refused(rf"kpt_shape: \[{count}, {dimensions}\]")


def test_a_single_pose_without_kpt_shape_is_not_a_polygon():
    add_rows([[0.125, 0.4, 0.15, 0.4, 0.1, 0.3, 0.15, 0.5]])
    for task in ("detect", "segment"):
        assert_refused("kpt_shape.*edges do not cross", task=task)


@pytest.mark.parametrize("corners", [4, 5, 10])
def test_centred_polygons_of_one_length_are_not_poses(corners):
    angles = np.arange(corners) * 2 * np.pi / corners
    radii = np.where(np.arange(corners) % 2, 0.03, 0.1)
    star = 0.5 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    add_rows([np.vstack([star, star[:1]]).ravel() + shift for shift in (0, 0.01, 0.02)])
    assert len(read(task="segment").splits["all"][0].objects) == 3


@pytest.mark.parametrize("ids", [[1], [1, 2], [37]])
def test_rows_with_a_score_and_a_track_id_are_not_triangles(ids):
    add_rows([[*box, 0.91, number] for box, number in zip(scattered_boxes(), ids, strict=False)])
    assert_refused("a score and a track id")


def test_a_traced_outline_that_touches_itself_is_a_polygon():
    mask = np.zeros((400, 400), np.uint8)
    for centre in ((190, 200), (220, 200)):
        cv2.circle(mask, centre, 10, 1, -1)
    mask[200, 190:220] = 1  # the outline runs along this bridge twice
    [outline], _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    add_rows([outline.ravel() / 400])
    dataset = read()
    assert (len(dataset.splits["all"][0].objects), dataset.findings.of_level("warning")) == (1, [])


TRIANGLE = "0 0.4 0.4 0.6 0.4 0.5 0.6"  # also a box with one keypoint


def test_the_segment_task_settles_a_few_rows_only(capsys):
    add("set/a.png", "set/a.txt", TRIANGLE)
    assert_refused("If they are polygons, .* use the segment task")
    assert len(read(task="segment").splits["all"][0].objects) == 1
    assert "also look like boxes with keypoints" in capsys.readouterr().err
    boxes = scattered_boxes()
    add_rows(np.hstack([boxes, boxes[:, :2]]))
    assert_refused("kpt_shape", task="segment")


@pytest.mark.parametrize("settings", [SETTINGS, None])
def test_polygons_in_another_split_settle_a_few_rows(settings):
    add("set/images/val/a.png", "set/labels/val/a.txt", TRIANGLE)
    add("set/images/train/a.png", "set/labels/train/a.txt", "0 0.1 0.1 0.9 0.1 0.9 0.9 0.1 0.9")
    if settings:
        write("set/data.yaml", settings)
    assert len(read(choose=lambda splits: ["val"]).splits["val"][0].objects) == 1
    write("set/labels/train/a.txt", ROWS)
    assert_refused("kpt_shape")


def test_no_real_polygon_is_refused_alone(shared):
    findings = Findings()
    labels = []
    for file in (shared / "coco80-seg/labels").rglob("*.txt"):
        labels += parse_rows(file.read_text(), str(file), None, findings)
    for label in labels:
        check_polygons([label], [], "detect", findings)
    assert (len(labels), findings.describe(None)) == (562, "")
