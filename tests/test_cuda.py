"""What only an NVIDIA GPU can show. Without one, these are skipped."""

import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY_HEADS, python, tiny_model, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

IMAGE = np.random.default_rng(0).integers(0, 256, (80, 120, 3), np.uint8)
TRAINING = {"imgsz": 96, "batch": 8, "epochs": 2, "verbose": False, "plots": False}
ON_CPU = {"device": "cpu", "engine": "torch", "precision": "fp32"}


def saved(task, like_yolo26=False):
    weights = with_random_statistics(tiny_model(task, like_yolo26=like_yolo26).weights)
    save_weights(replace(weights, image_size=96), Path("m.safetensors"))
    return YOLO("m.safetensors")


def scores(result):
    return result.probs.data if result.probs is not None else (result.boxes or result.obb).conf


@pytest.mark.parametrize("like_yolo26", [False, True])
@pytest.mark.parametrize("task", TINY_HEADS)
def test_the_gpu_finds_what_the_cpu_does_before_and_after_capture(task, like_yolo26):
    model = saved(task, like_yolo26)
    for shift in range(8):
        image = np.roll(IMAGE, 7 * shift, axis=1)
        expected = scores(model(image, max_det=5, **ON_CPU)[0])
        assert len(expected)
        np.testing.assert_allclose(scores(model(image, max_det=5, precision="fp32")[0]), expected, atol=1e-4)
        np.testing.assert_allclose(scores(model(image, max_det=5)[0]), expected, atol=0.02)


def test_recurring_shapes_are_captured_and_keep_their_results(tiny_weights):
    code = """
import sys, numpy
from lookonce import YOLO
model, image = YOLO(sys.argv[1]), numpy.random.default_rng(0).integers(0, 256, (80, 120, 3), "uint8")
rounds = [[model(image, imgsz=size, verbose=False)[0].boxes.data for size in (64, 160, 96)] for _ in range(6)]
assert all(numpy.array_equal(first, last) for first, last in zip(rounds[0], rounds[-1]))
print(*(len(engine._graphs) for engine in model._engines._compiled.values()))
"""
    finished = python(code, tiny_weights)
    assert finished.stdout.split() == ["3"], finished.stderr


def test_outputs_that_overflow_in_fp16_are_computed_in_fp32(tiny):
    tensors = dict(tiny.weights.tensors)
    tensors["model.0.bn.weight"] = tensors["model.0.bn.weight"] * 1e6
    tensors["model.1.conv.weight"] = tensors["model.1.conv.weight"] / 1e6
    save_weights(replace(tiny.weights, tensors=tensors), Path("large.safetensors"))
    model = YOLO("large.safetensors")
    expected = scores(model(IMAGE, max_det=5, **ON_CPU)[0])
    for _ in range(6):
        np.testing.assert_allclose(scores(model(IMAGE, max_det=5)[0]), expected, atol=1e-4)
    with pytest.raises(LookonceError, match="not finite"):
        model(IMAGE, precision="fp16")


@pytest.mark.parametrize("work", ["product", "synchronize", "random", "empty_cache", "predict"])
def test_another_thread_may_use_the_gpu(tiny_weights, work):
    matrix, other = torch.ones(64, 64, device="cuda"), YOLO(tiny_weights)
    sides = iter(range(10**9))
    step = {
        "product": lambda: (matrix @ matrix).sum().item(),
        "synchronize": torch.cuda.synchronize,
        "random": lambda: torch.randn(64, device="cuda"),
        "empty_cache": lambda: (torch.ones(1 << 22, device="cuda"), torch.cuda.empty_cache()),
        "predict": lambda: other(IMAGE, imgsz=64 + 16 * (next(sides) // 5 % 6), verbose=False),
    }[work]
    done, errors = threading.Event(), []

    def keep_working():
        try:
            while not done.is_set():
                step()
        except Exception as error:
            errors.append(error)

    (thread := threading.Thread(target=keep_working)).start()
    try:
        model = YOLO(tiny_weights)
        for size in range(64, 160, 16):
            found = [scores(model(IMAGE, imgsz=size, verbose=False)[0]) for _ in range(6)]
            np.testing.assert_allclose(found[-1], found[0], atol=1e-3)
    finally:
        done.set()
        thread.join()
    assert not errors


@pytest.mark.parametrize("precision", ["bf16", "fp16", "fp32"])
@pytest.mark.parametrize("task", TINY_HEADS)
def test_training_follows_the_cpu(task, precision, task_data):
    def losses(**options):
        model = tiny_model(task, like_yolo26=precision == "fp16")
        model.train(data=task_data[task], **TRAINING, **options)
        return {name: value for name, value in model.trainer.metrics.items() if name.endswith("loss")}

    assert losses(precision=precision) == pytest.approx(losses(device="cpu", precision="fp32"), rel=0.1)


@pytest.mark.parametrize(("before", "after"), [({}, {}), ({}, {"precision": "fp16"}), ({}, {"device": "cpu"})])
def test_a_run_resumes(tiny, shapes, before, after):
    def interrupt(trainer):
        if trainer.epoch == 1:
            raise KeyboardInterrupt

    tiny.add_callback("on_train_epoch_start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tiny.train(data=shapes, **TRAINING | {"epochs": 3}, **before)
    model = YOLO("runs/detect/train/weights/last.pt")
    model.train(resume=True, **after)
    assert YOLO("runs/detect/train/weights/last.pt").weights.epoch == 3


def test_the_batch_is_fitted_to_the_memory(tiny, shapes):
    tiny.train(data=shapes, **TRAINING | {"batch": -1})
    assert tiny.trainer.args.batch == 16
