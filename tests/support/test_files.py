"""Two runs in one folder, a full disk, and names that collide."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import contents

from lookonce import YOLO, convert
from lookonce.cli.main import main
from lookonce.errors import LookonceError

SHARED_FOLDER = {"project": "runs", "name": "one", "exist_ok": True}
FOLDER = Path("runs/one")
QUICK = {"epochs": 1, "plots": False, "verbose": False, "imgsz": 64}
BUSY = "Another run is writing to .*one"
NOISE = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


@contextmanager
def disk_full_after(size):
    """No file of this process, or of one that it starts, can grow beyond `size` bytes."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def files_here():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize("second", [SHARED_FOLDER, {"resume": str(FOLDER)}], ids=["exist_ok", "resume"])
def test_a_second_training_is_kept_out_of_a_running_one(tiny, tiny_weights, shapes, second):
    def start_second(trainer):
        before = contents(FOLDER)
        with pytest.raises(LookonceError, match=BUSY):
            YOLO(tiny_weights).train(data=shapes, **QUICK, **second)
        assert contents(FOLDER) == before

    tiny.add_callback("on_train_start", start_second)
    tiny.train(data=shapes, project="runs", name="one", **QUICK)
    YOLO(tiny_weights).train(resume=str(FOLDER), epochs=2)
    assert not list(FOLDER.glob(".*"))


@pytest.mark.parametrize("mode", ["predict", "track", "val", "explain", "check", "demo"])
def test_no_mode_writes_into_a_running_prediction(mode, tiny, tiny_weights, shapes, capsys):
    model, photo, data = f"model={tiny_weights}", f"source={shapes.parent}/images/val/000.jpg", f"data={shapes}"
    words = {"val": [model, data], "check": [data], "demo": ["epochs=1"]}.get(mode, [model, photo])
    with closing(tiny([NOISE], stream=True, save=True, **SHARED_FOLDER)) as running:
        next(running)
        before = contents(FOLDER)
        assert main([mode, *words, "project=runs", "name=one", "exist_ok=True"]) == 1
        assert "Another run is writing" in capsys.readouterr().err
        assert contents(FOLDER) == before
        tiny(NOISE, save=True, **SHARED_FOLDER)  # a model's own calls share the folder
    YOLO(tiny_weights)(NOISE, save=True, **SHARED_FOLDER)


def test_a_killed_run_leaves_its_folder_free(tiny, tiny_weights):
    code = f"""
import sys, numpy, lookonce
running = lookonce.YOLO(sys.argv[1])(numpy.zeros((9, 9, 3), "uint8"), True, save=True, verbose=False, **{SHARED_FOLDER})
next(running)
print(flush=True)
input()
"""
    command = [sys.executable, "-c", code, tiny_weights]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(LookonceError, match=BUSY):
            tiny(NOISE, save=True, **SHARED_FOLDER)
        other.kill()
    assert tiny(NOISE, save=True, **SHARED_FOLDER)[0].save_dir == str(FOLDER)
    assert not list(FOLDER.glob(".*"))


@pytest.mark.parametrize("option", ["save", "save_txt", "save_crop"])
def test_predicting_on_a_full_disk_leaves_no_partial_file(tiny, option):
    tiny(NOISE, verbose=False)
    with pytest.raises(LookonceError, match="Cannot write"), disk_full_after(100):
        tiny(NOISE, verbose=False, **{option: True})
    assert files_here() == []


def test_a_result_that_cannot_be_saved_leaves_earlier_files_as_they_were(tiny):
    [result] = tiny(NOISE)
    result.save("a.png")
    result[:1].save_txt("a.txt")
    before = contents(Path())
    for save, name in ((result.save, "a.png"), (result.save_txt, "a.txt")):
        with pytest.raises(LookonceError, match=f"Cannot write {name}"), disk_full_after(100):
            save(name)
    assert contents(Path()) == before


@pytest.mark.linux
@pytest.mark.parametrize("buffered", [True, False])
def test_full_standard_output_is_a_plain_error(buffered):
    environment = os.environ | {"PYTHONUNBUFFERED": "" if buffered else "1"}
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "lookonce", "version"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=environment)
    assert (done.returncode, done.stderr) == (1, "Error: Cannot finish: No space left on device.\n")


@pytest.mark.parametrize("format", ["onnx", "openvino", "torchscript", "ncnn"])
def test_exporting_to_a_full_disk_says_so_and_leaves_nothing(tiny, format):
    model = YOLO(tiny.save("m"))
    with pytest.raises(LookonceError, match=r"Cannot write m.*File too large"), disk_full_after(20_000):
        model.export(format)
    assert os.listdir() == ["m.safetensors"]


def test_demo_data_on_a_full_disk_has_no_partial_file(capsys):
    with disk_full_after(1000):
        assert main(["demo"]) == 1
    assert "Cannot write" in capsys.readouterr().err
    assert files_here() == ["runs/detect/demo/data/labels/train/000.txt"]


@pytest.mark.parametrize(("format", "ending"), [("onnx", ".onnx"), ("openvino", "_openvino_model")])
def test_an_export_replaces_only_that_of_the_same_file(tiny, tiny_yaml, format, ending):
    Path("m.yaml").write_text(tiny_yaml.read_text())
    trained, untrained = YOLO(tiny.save("m")), YOLO("m.yaml")
    paths = [model.export(format, imgsz=64) for model in (trained, untrained, trained, untrained)]
    assert paths == [f"m{ending}", f"m-2{ending}"] * 2
    assert YOLO(paths[0]).names == trained.names != YOLO(paths[1]).names


def test_a_float_export_does_not_replace_an_int8_one(tiny, shapes):
    quantised = YOLO(tiny.save("m")).export(int8=True, data=shapes, fraction=0.2, verbose=False)
    assert (quantised, YOLO(tiny.save("m_int8")).export()) == ("m_int8.onnx", "m_int8-2.onnx")


def test_a_converted_image_is_whole_or_no_dataset_appears():
    for folder in ("old/images/train", "old/labels/train"):
        Path(folder).mkdir(parents=True)
    cv2.imwrite("old/images/train/a.png", NOISE)
    Path("old/labels/train/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    Path("old/data.yaml").write_text("train: images/train\nnames: [dot]")
    image, before = Path("old/images/train/a.png").read_bytes(), files_here()
    with disk_full_after(len(image) - 1), pytest.raises(LookonceError, match="new"):
        convert(data="old", out="new", verbose=False)
    assert files_here() == before
    assert (convert(data="old", out="new") / "images/train/a.png").read_bytes() == image
