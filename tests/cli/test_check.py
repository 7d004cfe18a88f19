import os
import shutil
from pathlib import Path

import cv2
from support import contents

from lookonce.cli.main import main


def test_check_finds_the_costly_errors(shapes, capsys):
    shutil.copytree(shapes.parent, "set")
    assert main(["check", "data=set"]) == 0
    assert cv2.imread("runs/detect/check/labels.jpg").shape[1] > 1000
    shutil.copy("set/images/train/000.jpg", "set/images/val/000.jpg")
    shutil.copy("set/images/train/001.jpg", "set/images/train/002.jpg")
    os.truncate("set/images/test/000.jpg", 1000)
    before = contents(Path("set"))
    assert main(["check", "data=set"]) == 1
    said = capsys.readouterr().out
    assert all(
        part in said
        for part in ("duplicated across train and val", "train: images are duplicated", "truncated", "triangle")
    )
    assert contents(Path("set")) == before


def test_check_names_every_error_of_a_published_dataset(shared, capsys):
    assert main(["check", f"data={shared / 'exports/ships-broken'}"]) == 1
    said = capsys.readouterr().out
    parts = [
        "Did you mean validate/images?",
        "88 of the 405 images have no label",
        "have no image (34 files)",
        "reach 44",
        "#temp",
    ]
    assert [
        part
        for part in [*parts, "boxes and polygons are mixed", "clipped (5 labels)", "clipped (2 labels)"]
        if part not in said
    ] == []
