import os
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import cv2
import pytest
from compatibility import EXAMPLES, lay_out
from support import contents, python

from lookonce.cli.arguments import MODES, parse_command
from lookonce.cli.main import main


def test_ways_to_write_options():
    command = parse_command("detect predict --conf 0.5 --save-txt name=007 --iou=0.4 classes=[0, 2] show".split())
    options = MODES[command.mode].options.parse(command.options)
    assert (options.conf, options.save_txt, options.name, options.iou, options.classes, options.show) == (
        0.5,
        True,
        "007",
        0.4,
        (0, 2),
        True,
    )
    assert parse_command(["task=detect", "mode=val"]).mode == "val"


@pytest.mark.parametrize("mode", MODES)
def test_help_lists_every_option(mode, capsys):
    assert main([mode, "--help"]) == 0
    text = capsys.readouterr().out
    assert all(f"\n  {field.name}" in text for field in fields(MODES[mode].options))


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


def test_check_finds_the_costly_faults(shapes, capsys):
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


def test_check_names_every_fault_of_a_published_dataset(shared, capsys):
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


def test_demo_runs_through(capsys):
    assert main(["demo", "epochs=1"]) == 0
    assert "runs/detect/demo/predict" in capsys.readouterr().out
    assert Path("runs/detect/demo/predict/007.jpg").exists()


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda path: path.stem)
def test_examples(shared, script):
    lay_out(Path.cwd())
    finished = python(script.read_text())
    assert (finished.returncode, bool(finished.stdout)) == (0, True), finished.stderr


def test_only_training_imports_torch(tiny_weights, shapes):
    code = """
import sys
from lookonce.cli.main import main
model, data = sys.argv[1:]
for line in (f"predict {model} source={data}/images/val", f"val {model} data={data}", f"check data={data}"):
    assert main(line.split()) == 0
assert "torch" not in sys.modules
"""
    finished = python(code, f"model={tiny_weights}", shapes.parent)
    assert finished.returncode == 0, finished.stderr


def test_nothing_opens_a_connection(tiny_weights, shapes):
    """In a namespace with only loopback, every attempt of any thread or child is traced, C libraries' too."""
    if not shutil.which("strace") or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs strace and network namespaces")
    code = """
import sys, time
from lookonce import YOLO
model = YOLO(sys.argv[1])
for engine in ("openvino", "onnxruntime", "torch"):
    model.predict(sys.argv[2] + "/images/val", save=True, engine=engine)
model.val(data=sys.argv[2])
model.train(data=sys.argv[2], epochs=1)
time.sleep(1)
assert "openvino_telemetry" not in sys.modules
"""
    home = Path("home").absolute()
    home.mkdir()
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    tracer = [
        "unshare",
        "-rn",
        "strace",
        "-f",
        "--seccomp-bpf",
        "-o",
        "trace",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
    ]
    finished = python(code, tiny_weights, shapes.parent, prefix=tracer, env=environment)
    assert finished.returncode == 0, finished.stderr
    assert "exited with 0" in Path("trace").read_text()
    assert "AF_INET" not in Path("trace").read_text()
    assert list(home.rglob("*")) == []
