"""The loop with objectives and callbacks of the kinds that distillation and pruning need."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from lookonce import YOLO
from lookonce.backends.torch.module import inference_network
from lookonce.backends.torch.ops import TORCH
from lookonce.options.train import TrainOptions
from lookonce.training.data.batches import make_batches, training_store
from lookonce.training.loop import Callback, TrainingLoop
from lookonce.training.objective import Objective, TaskObjective
from lookonce.training.ranks import alone
from lookonce.training.setup.preparation import new_job
from lookonce.training.solver.solver import INITIAL_LOSS_SCALE, MAX_GRADIENT_NORM, Solver
from lookonce.training.trainer import Trainer

ALONE = alone("cpu", 1)
STEM = "model.0.conv.weight"


class Distillation(Objective):
    """Match a teacher's class logits, and its features after layer 2."""

    names = ("logit_loss", "feature_loss")

    def __init__(self, teacher):
        self.feature_nodes = [teacher.graph.nodes["model.2"]]
        self.teacher = inference_network(teacher.graph, teacher.tensors, self.feature_nodes)

    def __call__(self, network, batch, progress):
        images = batch.pixels.permute(0, 3, 1, 2) / 255
        own, taught = network.node_values(images), self.teacher.node_values(images)
        logits = [network.graph.head.gather(TORCH, values).classes for values in (own, taught)]
        return torch.stack([functional.mse_loss(*logits), functional.mse_loss(own["model.2"], taught["model.2"])])


class Recorder(Callback):
    def __init__(self):
        self.gradients, self.gradient_norms, self.losses = [], [], []

    def before_update(self, loop):
        network = loop.solver.network
        gradients = [tensor.grad for tensor in network.parameters() if tensor.grad is not None]
        self.gradients.append(network.get_parameter(STEM).grad.clone())
        self.gradient_norms.append(torch.nn.utils.get_total_norm(gradients))

    def after_epoch(self, loop):
        self.losses.append(loop.epoch_losses)


@pytest.fixture
def make_job(tiny_yaml, shapes):
    def make(**options):
        defaults = {"data": str(shapes), "epochs": 2, "imgsz": 64, "batch": 8, "precision": "fp32", "verbose": False}
        return new_job(YOLO(tiny_yaml).weights, TrainOptions.parse(defaults | options), ALONE, 1)

    return make


def run_loop(job, callbacks, objective=None):
    solver = Solver(job.weights, objective or TaskObjective(job.weights, job.options), job.schedule, job.options, ALONE)
    loop = TrainingLoop(solver, make_batches(job, training_store(job), ALONE).of_epoch, ALONE, callbacks)
    loop.run()
    return loop


def test_a_student_learns_from_a_teacher_while_a_callback_reads_gradients(make_job, tiny):
    recorder = Recorder()
    run_loop(make_job(epochs=8, lr0=0.03, optimizer="AdamW"), [recorder], Distillation(tiny.weights))
    assert (recorder.losses[-1] < 0.7 * recorder.losses[0]).all()
    assert len(recorder.gradients) == 24 and all(gradient.any() for gradient in recorder.gradients)
    assert not list(Path().iterdir())


def test_a_whole_run_takes_an_objective_and_callbacks(make_job, tiny, tmp_path):
    recorder = Recorder()
    trainer = Trainer(replace(make_job(), folder=tmp_path), ALONE, {})
    trainer.run(objective=Distillation(tiny.weights), callbacks=[recorder])
    assert trainer.metrics["train/feature_loss"] == recorder.losses[1][1]
    assert "val/box_loss" in trainer.metrics
    assert YOLO(trainer.last).weights.epoch == 2


def test_a_callback_can_change_the_gradients_before_the_update(make_job):
    class MaskFirstChannel(Callback):
        def before_update(self, loop):
            loop.solver.network.get_parameter(STEM).grad[0] = 0

    job = make_job(weight_decay=0)
    trained = run_loop(job, [MaskFirstChannel()]).solver.ema_weights()
    changed = (trained.tensors[STEM] != job.weights.tensors[STEM]).any(axis=(1, 2, 3))
    assert changed.tolist() == [False] + [True] * 7


def test_callbacks_see_gradients_without_the_loss_scale_and_before_clipping(make_job, pretend_fp16):
    recorders = {"fp32": Recorder(), "fp16": Recorder()}
    for precision, recorder in recorders.items():
        loop = run_loop(make_job(precision=precision, epochs=1, fraction=0.3), [recorder])
    assert loop.solver.scaler.get_scale() == INITIAL_LOSS_SCALE
    full, half = (recorder.gradient_norms[0].item() for recorder in recorders.values())
    assert half == pytest.approx(full, rel=1e-3)
    assert full > MAX_GRADIENT_NORM


def test_an_overflow_in_fp16_skips_the_update_and_halves_the_scale(make_job, pretend_fp16):
    class Overflowing(TaskObjective):
        def __call__(self, network, batch, progress):
            return super().__call__(network, batch, progress) * 1e36

    job = make_job(precision="fp16", epochs=1, fraction=0.3)
    solver = run_loop(job, [], Overflowing(job.weights, job.options)).solver
    assert (solver.skipped, solver.scaler.get_scale()) == (1, INITIAL_LOSS_SCALE / 2)
    np.testing.assert_array_equal(solver.ema_weights().tensors[STEM], job.weights.tensors[STEM])


def test_the_order_of_the_hooks(make_job):
    calls, callback = [], Callback()
    for hook in [name for name in vars(Callback) if not name.startswith("_")]:
        setattr(callback, hook, lambda *loop, hook=hook: calls.append(hook))
    run_loop(make_job(epochs=1, nbs=16, warmup_epochs=0), [callback])
    assert calls == [
        *("before_training", "before_epoch"),
        *("before_step", "after_step"),
        *("before_step", "before_update", "after_step"),
        *("before_step", "after_step"),
        "before_update",  # of the gradients that are left at the end
        *("after_batches", "after_epoch", "after_training", "close"),
    ]
