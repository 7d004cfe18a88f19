"""Every mode on a pretend GPU, which refuses what MPS refuses: mixed devices, float64, and NumPy views."""

import numpy as np
import pytest
import torch
from pretend_gpu import pretend_gpu
from support import TINY_HEADS, tiny_model

from lookonce import YOLO

IMAGE = np.random.default_rng(0).integers(0, 256, (80, 120, 3), np.uint8)
TRAINING = {"imgsz": 64, "batch": 8, "epochs": 1, "verbose": False, "plots": False, "precision": "fp32"}


@pytest.fixture
def gpu():
    with pretend_gpu() as mode:
        yield mode
        assert mode.convolutions


def test_the_pretence_refuses_what_mps_does():
    with pretend_gpu():
        there = torch.ones(2, device="mps") * 2
        assert there[1:].is_mps and there.cpu().numpy().tolist() == [2, 2]
        for mistake in (lambda: there + torch.ones(2), there.numpy, there.double, lambda: torch.ones(3)[there.long()]):
            with pytest.raises((RuntimeError, TypeError), match="MPS"):
                mistake()


@pytest.mark.parametrize(("task", "like_yolo26"), [*((task, False) for task in TINY_HEADS), ("pose", True)])
def test_training_and_predicting_follow_the_cpu(gpu, task, like_yolo26, task_data):
    def outcome(device):
        model = tiny_model(task, like_yolo26=like_yolo26)
        model.train(data=task_data[task], device=device, **TRAINING)
        result = model(IMAGE, device=device, conf=0, max_det=3, precision="fp32")[0]
        scores = result.probs.data if result.probs is not None else (result.boxes or result.obb).conf
        return [*(value for name, value in model.trainer.metrics.items() if name.endswith("loss")), *scores.tolist()]

    assert outcome("mps") == pytest.approx(outcome("cpu"), rel=0.02)


@pytest.mark.parametrize(("before", "after"), [("mps", "mps"), ("cpu", "mps"), ("mps", "cpu")])
def test_a_run_resumes_on_either_device(gpu, tiny, shapes, before, after):
    def interrupt(trainer):
        if trainer.epoch == 1:
            raise KeyboardInterrupt

    tiny.add_callback("on_train_epoch_start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        tiny.train(data=shapes, device=before, **TRAINING | {"epochs": 2})
    YOLO("runs/detect/train/weights/last.pt").train(resume=True, device=after)
    assert YOLO("runs/detect/train/weights/last.pt").weights.epoch == 2


def test_distilling_follows_the_cpu(gpu, tiny_weights, shapes):
    def losses(device):
        model = tiny_model("detect")
        model.train(data=shapes, device=device, distill_model=tiny_weights, **TRAINING)
        return {name: value for name, value in model.trainer.metrics.items() if name.endswith("loss")}

    assert losses("mps") == pytest.approx(losses("cpu"), rel=0.02)


def test_validating_follows_the_cpu(gpu, tiny, shapes):
    there, here = (tiny.val(data=shapes, device=device, precision="fp32", plots=False) for device in ("mps", "cpu"))
    assert there.fitness == pytest.approx(here.fitness, abs=1e-3)
