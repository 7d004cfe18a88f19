"""Which epoch becomes `best`, in real runs whose validation results are scripted."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import tiny_model

from lookonce import YOLO
from lookonce.evaluation.matching import pair_up
from lookonce.training.validation.scoring import Scorer

OPTIONS = {"imgsz": 64, "batch": 8, "fraction": 0.3, "threads": 1, "verbose": False, "plots": False}


def answered(image, *, right):
    found = replace(image.truth, scores=np.ones(len(image.truth)))[: len(image.truth) * right]
    comparison = pair_up(found, image.truth, np.eye(len(found), len(image.truth)), 100)
    return replace(image, pairs=(comparison,), rank=int(not right))


@pytest.fixture
def script(monkeypatch):
    """Takes, for the start and each epoch, how many of the 7 validation images the weights get right."""
    score = Scorer.score

    def install(*right_by_epoch):
        def scripted(scorer, weights):
            scored, losses = score(scorer, weights)
            right = right_by_epoch[weights.epoch]
            matches = [answered(image, right=index < right) for index, image in enumerate(scored.matches)]
            return replace(scored, matches=matches, metrics=scorer._validator.metrics(matches)), losses

        monkeypatch.setattr(Scorer, "score", scripted)

    return install


def saved_epochs(folder):
    return {path.stem: YOLO(path).weights.epoch for path in Path(folder, "weights").iterdir()}


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_lead_of_one_image_does_not_make_an_epoch_best(task, task_data, script):
    script(0, 3, 6, 5)
    model = tiny_model(task)
    metrics = model.train(data=task_data[task], epochs=3, **OPTIONS)
    assert saved_epochs(metrics.save_dir) == {"best": 3, "last": 3, "peak": 2}
    assert model.weights.epoch == 3 and metrics.fitness == model.weights.score


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_slow_decline_goes_back_to_the_peak(task, task_data, script):
    script(0, 7, 6, 5, 4, 3, 2, 1)
    metrics = tiny_model(task).train(data=task_data[task], epochs=7, **OPTIONS)
    assert saved_epochs(metrics.save_dir) == {"best": 1, "last": 7}
    assert metrics.fitness == 1


def test_patience_counts_from_the_peak(task_data, script):
    script(0, 6, 5, 6, 5)
    metrics = tiny_model("classify").train(data=task_data["classify"], epochs=4, patience=2, **OPTIONS)
    assert saved_epochs(metrics.save_dir) == {"best": 3, "last": 3, "peak": 1}


def test_the_start_stays_until_an_epoch_beats_it(tiny, shapes, script):
    script(6, 5, 6)
    metrics = tiny.train(data=shapes, epochs=2, lr0=0.001, **OPTIONS)
    assert saved_epochs(metrics.save_dir) == {"best": 0, "last": 2}


@pytest.mark.parametrize("last", [1, 6])
def test_a_resumed_run_remembers_the_peak(tiny_yaml, shapes, script, last):
    script(0, 7, 6, last)
    model = YOLO(tiny_yaml)
    model.add_callback("on_fit_epoch_end", lambda trainer: 1 / (trainer.epoch - 1))
    with pytest.raises(ZeroDivisionError):
        model.train(data=shapes, epochs=3, **OPTIONS)
    assert saved_epochs("runs/detect/train") == {"best": 2, "last": 2, "peak": 1}
    resumed = YOLO(tiny_yaml).train(resume="runs/detect/train", threads=1)
    unbroken = YOLO(tiny_yaml).train(data=shapes, epochs=3, **OPTIONS)
    files = [{path.name: path.read_bytes() for path in run.save_dir.glob("weights/*")} for run in (resumed, unbroken)]
    assert files[0] == files[1]
    assert saved_epochs(resumed.save_dir)["best"] == (1 if last == 1 else 3)
