import os
import shutil
import sys
from pathlib import Path

import pytest

from lookonce.cli.main import main


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("predict model=MODEL source=phot.jpg", 1, "phot.jpg does not exist"),
        ("predict model=MODEL source=empty", 1, "holds no images"),
        ("predict model=gone.pt source=empty", 1, "gone.pt does not exist"),
        ("predict model=broken.pt source=empty", 1, "download it again"),
        ("val model=MODEL data=broken.yaml", 1, "not valid YAML"),
        ("val model=MODEL data=empty", 1, "holds no images"),
        ("predict source=empty confi=0.5", 2, "Did you mean 'conf'"),
        ("train data=empty epochs=ten", 2, "a whole number"),
        ("predict sorce=empty", 2, "Did you mean 'source'"),
        ("predict", 2, "needs a source"),
        ("trian", 2, "Did you mean 'train'"),
        ("segment val model=MODEL data=empty", 2, "for detect, not segment"),
        ("train model=MODEL data=empty", 1, "'train' extra"),
    ],
)
def test_one_clear_error(line, status, message, tiny_weights, capsys, monkeypatch):
    Path("empty").mkdir()
    Path("broken.pt").write_bytes(b"PK\3\4")
    Path("broken.yaml").write_text("train: [")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main(line.replace("MODEL", str(tiny_weights)).split()) == status
    output = capsys.readouterr()
    [error] = output.err.splitlines()
    assert (message in error, output.out) == (True, "")


def test_predict_saves_by_default_and_reports_an_unreadable_image(tiny_weights, shapes, capsys):
    shutil.copytree(shapes.parent / "images/test", "photos")
    Path("photos/001.jpg").write_text("lost")
    assert main(["predict", f"model={tiny_weights}", "source=photos"]) == 1
    assert sorted(os.listdir("runs/detect/predict")) == ["000.jpg", "002.jpg"]
    output = capsys.readouterr()
    assert (len(output.out.splitlines()), "001.jpg" in output.err) == (2, True)


def test_info(capsys):
    assert main(["info", "model=yolov8n.yaml"]) == 0
    assert "SPPF 256 × 20 × 20 164,608 0.13" in " ".join(capsys.readouterr().out.split())


def test_demo_runs_through(capsys, monkeypatch):
    monkeypatch.setattr("lookonce.cli.demo._IMAGES", {"train": 16, "val": 4, "test": 8})
    assert main(["demo", "epochs=1"]) == 0
    assert str(Path("runs/detect/demo/predict")) in capsys.readouterr().out
    assert Path("runs/detect/demo/predict/007.jpg").exists()
