from dataclasses import replace

import numpy as np
import pytest
from support import tiny_model, with_random_statistics

from lookonce import YOLO
from lookonce.checkpoints.storage import save_weights


@pytest.mark.parametrize(("task", "nms"), [("detect", True), ("detect", False), ("obb", False)])
def test_a_model_with_one_to_one_branches_trains_and_predicts_on_tiles(task, nms, task_data, tmp_path):
    start = with_random_statistics(tiny_model(task, like_yolo26=True).weights)
    save_weights(replace(start, epoch=1), tmp_path / "start.safetensors")
    model, data = YOLO(tmp_path / "start.safetensors"), task_data[task]
    options = {"nms": nms, "precision": "fp32", "threads": 1, "verbose": False}
    metrics = model.train(data=data, tile=64, epochs=1, fraction=0.5, plots=False, **options)

    last = YOLO(model.trainer.last).weights
    assert last.tile == 64
    for branches in last.graph.head.branch_sets:
        kernel = f"{branches.class_outputs[0].name}.weight"
        assert not np.array_equal(last.tensors[kernel], start.tensors[kernel])
    assert model.val(data=data, engine="torch", plots=False, **options).fitness == pytest.approx(metrics.fitness)

    def scores(**changes):
        result = model(data / "images/val/000.jpg", conf=0.001, engine="torch", **options | changes)[0]
        return (result.boxes if task == "detect" else result.obb).conf.tolist()

    assert scores() and scores() == scores(tile=64)
    assert scores() != scores(tile=0)
    assert scores() != scores(nms=not nms)
