import errno
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import SIGKILL, python

from lookonce import YOLO, LookonceError
from lookonce.training.runs.folder import RunFolder
from lookonce.training.solver.solver import INITIAL_LOSS_SCALE

RUN = Path("runs/detect/train")
OPTIONS = {"epochs": 4, "imgsz": 64, "batch": 8, "mixup": 0.5, "close_mosaic": 1}
FP16 = {"precision": "fp16", "plots": False}
STORED = Path(__file__).parents[2] / "stored"
SIGNALLED = """
import os, sys
from lookonce import YOLO
model, steps = YOLO(sys.argv[1]), iter(range(1, 99))
model.add_callback("on_train_batch_end", lambda trainer: next(steps) == 5 and os.kill(os.getpid(), int(sys.argv[3])))
try:
    model.train(data=sys.argv[2], **{options})
except KeyboardInterrupt:  # left to Python, the status is 1 where torch's exit handler imports tabulate
    sys.exit(130)
"""


def outcome(folder):
    """The bytes of the weights, and the results apart from their times."""
    rows = [line.split(",") for line in (folder / "results.csv").read_text().splitlines()]
    weights = [(folder / "weights" / name).read_bytes() for name in ("last.safetensors", "best.safetensors")]
    return weights, [row[2:] for row in rows]


def unbroken(model, data, **options):
    return outcome(YOLO(model).train(data=data, name="unbroken", **OPTIONS | options).save_dir)


@pytest.mark.parametrize(
    ("number", "options"),
    [(SIGKILL, {}), (signal.SIGTERM, {}), (signal.SIGINT, {"recipe": "classic", "optimizer": "SGD", "nbs": 48})],
)
@pytest.mark.linux
def test_killed_run_resumes_to_the_same_bytes(tiny_weights, shapes, number, options):
    killed = python(SIGNALLED.format(options=OPTIONS | options | {"workers": 0}), tiny_weights, shapes, int(number))
    assert killed.returncode in (-number, 128 + number), killed.stderr
    assert ("Interrupted, and saved" in killed.stderr) == (number != SIGKILL)
    model, steps = YOLO(RUN / "weights/last.pt"), []
    model.add_callback("on_train_batch_end", steps.append)
    model.train(resume=True, workers=3)
    assert len(steps) == (9 if number == SIGKILL else 7)
    assert outcome(RUN) == unbroken(tiny_weights, shapes, **options)


@pytest.mark.parametrize("failing", range(7, 17))
def test_full_disk_at_any_write_leaves_a_run_that_resumes(tiny_yaml, shapes, monkeypatch, failing):
    writes = iter(range(1, 99))

    def fsync(descriptor):
        if next(writes) >= failing:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(LookonceError, match=r"Cannot write .*No space left"):
        patched.setattr(os, "fsync", fsync)
        YOLO(tiny_yaml).train(data=shapes, **OPTIONS)
    assert not list(RUN.rglob("*.partial"))
    YOLO(tiny_yaml).train(resume=RUN)
    assert outcome(RUN) == unbroken(tiny_yaml, shapes)
    for name in ("weights/best.pt", "weights/last.pt"):
        assert (RUN / name).read_bytes() == (RUN.with_name("unbroken") / name).read_bytes()


def crashed(model, data, **options):
    model = YOLO(model)
    model.add_callback("on_fit_epoch_end", lambda trainer: 1 / (trainer.epoch - 1))
    with pytest.raises(ZeroDivisionError):
        model.train(data=data, **OPTIONS | options)
    return model


def test_resume_means_the_run_that_this_model_began(tiny, shapes):
    tiny.train(data=shapes, name="first", **OPTIONS)
    model = crashed(tiny.ckpt_path, shapes)
    assert model.train(resume=True).save_dir == RUN.absolute()


def test_save_before_a_long_validation_resumes_exactly(tiny_yaml, shapes, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr("lookonce.training.runs.checkpoints._LONG_VALIDATION_IMAGES", 0)
        patched.setattr("lookonce.training.validation.scoring.Scorer.score", lambda *arguments: 1 / 0)
        YOLO(tiny_yaml).train(data=shapes, **OPTIONS)
    model, steps = YOLO(tiny_yaml), []
    model.add_callback("on_train_batch_end", steps.append)
    model.train(resume=RUN)
    assert (len(steps), outcome(RUN)) == (9, unbroken(tiny_yaml, shapes))


def test_moved_run_resumes(tiny_weights, shapes):
    shutil.copytree(shapes.parent, "notebook/data")
    crashed(tiny_weights, "notebook/data", project="notebook/runs")
    Path("notebook").rename("laptop")
    shutil.copytree("laptop/runs/train", "alone")
    YOLO("laptop/runs/train/weights/last.pt").train(resume=True)
    with pytest.raises(LookonceError, match="Say where it is now"):
        YOLO("alone/weights/last.pt").train(resume=True)
    YOLO("alone/weights/last.pt").train(resume=True, data=shapes)
    assert outcome(Path("laptop/runs/train")) == outcome(Path("alone")) == unbroken(tiny_weights, shapes)


def test_finished_run_trains_further(tiny, shapes):
    tiny.train(data=shapes, **OPTIONS)
    with pytest.raises(LookonceError, match="has finished, after 4 epochs"):
        tiny.train(resume=True)
    with pytest.raises(LookonceError, match="optimizer cannot change"):
        tiny.train(resume=True, epochs=6, optimizer="SGD")
    tiny.train(resume=True, epochs=6, lr0=0.0007)
    assert (len(outcome(RUN)[1]), YOLO(RUN / "weights/last.pt").weights.epoch, tiny.trainer.recipe.lr0) == (
        7,
        6,
        0.0007,
    )


@pytest.mark.parametrize("event", ["on_train_batch_end", "on_train_epoch_end", "on_fit_epoch_end"])
def test_callback_can_stop_a_run(tiny_yaml, shapes, event):
    model = YOLO(tiny_yaml)
    model.add_callback(event, lambda trainer: setattr(trainer, "stop", True))
    model.train(data=shapes, val=False, **OPTIONS)
    assert YOLO(RUN / "weights/best.pt").weights.epoch == 1
    assert YOLO(RUN / "weights/last.pt").weights.score == model.trainer.fitness is not None
    with pytest.raises(LookonceError, match="has finished, after 1 epoch"):
        model.train(resume=True)


def interrupted(model, data, after_steps, **options):
    """Send Ctrl-C to a run, which saves and ends."""
    model, steps = YOLO(model), iter(range(1, 99))
    model.add_callback(
        "on_train_batch_end", lambda _: next(steps) == after_steps and signal.raise_signal(signal.SIGINT)
    )
    with pytest.raises(KeyboardInterrupt):
        model.train(data=data, **OPTIONS | options)


def saved_state():
    return load_file(RUN / "resume.safetensors")


@pytest.mark.parametrize("after_steps", [4, 8])  # gradients are pending; after the second, only the last update is left
def test_fp16_run_resumes_to_the_same_bytes(tiny_yaml, shapes, after_steps, pretend_fp16):
    options = FP16 | {"epochs": 8, "fraction": 0.3, "nbs": 24, "warmup_epochs": 0}
    interrupted(tiny_yaml, shapes, after_steps, **options)
    state = saved_state()
    assert state["counts"][1] > 0
    assert state["loss_scale"] == INITIAL_LOSS_SCALE / 2 ** state["skipped"]
    YOLO(tiny_yaml).train(resume=RUN)
    assert outcome(RUN) == unbroken(tiny_yaml, shapes, **options)
    np.testing.assert_equal(saved_state(), load_file("runs/detect/unbroken/resume.safetensors"))


@pytest.mark.parametrize(("before", "after"), [("fp32", "fp16"), ("fp16", "fp32")])
def test_pending_gradients_follow_a_change_of_precision(tiny_yaml, shapes, before, after, pretend_fp16):
    interrupted(tiny_yaml, shapes, 1, **FP16 | {"precision": before, "nbs": 24, "warmup_epochs": 0})
    name = "model.0.conv.weight"
    unscaled = saved_state()[f"gradient/{name}"] / saved_state().get("loss_scale", 1)
    model, gradients = YOLO(tiny_yaml), []

    def look_and_end(trainer):
        gradients.append(trainer.model.get_parameter(name).grad.cpu().numpy())
        raise KeyboardInterrupt

    model.add_callback("on_train_start", look_and_end)
    with pytest.raises(KeyboardInterrupt):
        model.train(resume=RUN, precision=after)
    assert unscaled.any()
    np.testing.assert_array_equal(gradients[0], unscaled * (INITIAL_LOSS_SCALE if after == "fp16" else 1))


@pytest.mark.parametrize("version", ["2", "3"])
def test_run_saved_without_fp16_resumes_in_fp16_from_the_usual_scale(tiny_yaml, shapes, version, pretend_fp16):
    shutil.copytree(STORED / version, RUN)
    YOLO(tiny_yaml).train(resume=RUN, data=shapes, epochs=3, **FP16)
    state = saved_state()
    assert state["loss_scale"] == INITIAL_LOSS_SCALE / 2 ** state["skipped"]


def test_fp16_run_of_version_2_keeps_its_loss_scale():
    with safe_open(STORED / "2/resume.safetensors", "numpy") as file:
        metadata = file.metadata()
    tensors = load_file(STORED / "2/resume.safetensors")
    scaling = {"scale": np.array(256, np.float32), "finite_run": np.array(5, np.int32)}
    save_file(tensors | scaling, "resume.safetensors", metadata)
    state = RunFolder(Path()).read_checkpoint().solver_state
    assert (state["loss_scale"], state["growth_tracker"]) == (256, 5)


def test_nothing_to_resume(tiny):
    with pytest.raises(LookonceError, match="no run to resume"):
        tiny.train(resume=True)


@pytest.mark.parametrize("version", sorted(path.name for path in STORED.iterdir()))
def test_what_each_format_version_stored_still_opens(version, shapes):
    """Each folder is a run of the tiny model, stopped after two of four epochs, with boxes that it then predicted."""
    shutil.copytree(STORED / version, "run")
    model = YOLO("run/weights/last.safetensors")
    image = (np.arange(64 * 64 * 3) * 7 % 251).astype(np.uint8).reshape(64, 64, 3)
    found = model(image, conf=0, max_det=5, precision="fp32")[0].boxes.data
    np.testing.assert_allclose(found, np.loadtxt("run/boxes.txt"), atol=1e-3)
    model.train(resume=True, data=shapes)
    assert [len(row) for row in outcome(Path("run"))[1]] == [13] * 5
