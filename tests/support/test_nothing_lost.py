"""Two runs in one folder, a full disk, names that collide, and damaged downloads."""

import base64
import hashlib
import io
import os
import signal
import subprocess
import sys
import zipfile
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import contents, serving

from lookonce import YOLO
from lookonce.cli.main import main
from lookonce.errors import LookonceError

resource = pytest.importorskip("resource")

SHARED_FOLDER = {"project": "runs", "name": "one", "exist_ok": True}
FOLDER = Path("runs/one")
QUICK = {"epochs": 1, "plots": False, "verbose": False, "imgsz": 64}
BUSY = "Another run is writing to .*one"
NOISE = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)


@contextmanager
def disk_full_after(size):
    """No file of this process, or of one that it starts, can grow beyond `size` bytes."""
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
        other.send_signal(signal.SIGKILL)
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


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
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


def test_names_with_dots_stay_apart(tiny):
    for name in ("m.v1", "m.v2", "m.v3.pt"):
        YOLO(tiny.save(name)).export()
    assert files_here() == [f"m.v{number}.{suffix}" for number in (1, 2, 3) for suffix in ("onnx", "safetensors")]


def test_saving_refuses_a_name_that_would_load_other_weights(tiny):
    Path("m.pt").write_bytes(b"earlier weights")
    with pytest.raises(LookonceError, match=r"Save them as m\.safetensors"):
        tiny.save("m.pt")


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


def test_results_with_one_stem_are_saved_apart(tiny):
    cv2.imwrite("a.jpg", NOISE)
    cv2.imwrite("a.png", NOISE[:100])
    saved = [result.save() for result in tiny(["a.jpg", "a.png"])]
    assert [len(cv2.imread(path)) for path in saved] == [256, 100]


@pytest.fixture
def checkpoint(shared):
    return (shared / "weights/yolov8n.pt").read_bytes()


def fetch(monkeypatch, body, headers):
    with serving(body, headers=headers) as (address, _):
        monkeypatch.setenv("LOOKONCE_WEIGHTS_URL", address)
        return YOLO("yolov8n.pt")


def cached_files():
    return [path for path in Path(os.environ["LOOKONCE_CACHE"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("header", "algorithm", "form"),
    [
        ("Content-MD5", "md5", "{}"),
        ("x-ms-blob-content-md5", "md5", "{}"),
        ("x-goog-hash", "md5", "crc32c=n03x6A==, md5={}"),
        ("Repr-Digest", "sha256", "sha-256=:{}:"),
        ("Digest", "sha512", "SHA-512={}"),
    ],
)
def test_a_download_must_have_the_hash_that_the_server_states(checkpoint, monkeypatch, header, algorithm, form):
    def stating(content):
        return {header: form.format(base64.b64encode(hashlib.new(algorithm, content).digest()).decode())}

    with pytest.raises(LookonceError, match=f"its {algorithm} hash"):
        fetch(monkeypatch, checkpoint, stating(b"another file"))
    assert cached_files() == []
    assert fetch(monkeypatch, checkpoint, stating(checkpoint)).ckpt_path.read_bytes() == checkpoint


def test_a_header_that_holds_no_digest_is_ignored(checkpoint, monkeypatch):
    assert len(fetch(monkeypatch, checkpoint, {"Content-MD5": "0" * 32, "Digest": "md5=a"}).names) == 80


@pytest.mark.parametrize("damage", ["cut", "flipped bit"])
def test_a_damaged_download_without_a_length_stays_out_of_the_cache(checkpoint, monkeypatch, damage):
    with zipfile.ZipFile(body := io.BytesIO(checkpoint), "a") as archive:
        archive.writestr("yolov8n/unread", "a member that loading skips")
    whole = body.getvalue()
    damaged = whole[:-100] if damage == "cut" else whole.replace(b"loading skips", b"loading skipr")
    with pytest.raises(LookonceError, match="damaged, or not a checkpoint"):
        fetch(monkeypatch, damaged, {})
    assert cached_files() == []
