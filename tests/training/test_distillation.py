from dataclasses import replace

import numpy as np
import pytest
import torch
from support import tiny_model, with_random_statistics

from lookonce.backends.torch.module import Network
from lookonce.geometry.instances import Instances
from lookonce.network.passes.pruning import without_level
from lookonce.options.train import TrainOptions
from lookonce.training.data.batch import Batch
from lookonce.training.distillation import DistillationObjective
from lookonce.training.losses.targets import make_targets


def distances(student, teacher, steps):
    """Follow the distillation term alone, and return its value before each step."""
    pixels = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8))
    rotated = np.array([[24.0, 24, 32, 32, 0]]) if student.task == "obb" else None
    objects = [Instances(np.array([[8.0, 8, 40, 40]]), np.array([1]), rotated=rotated)] * 2
    batch = Batch(pixels, make_targets(objects, (64, 64), student.graph.head))
    network = Network(student.graph, student.tensors).eval()
    objective = DistillationObjective(student, teacher, TrainOptions(), torch.device("cpu"))
    optimizer, values = torch.optim.Adam(network.parameters(), 3e-2), []
    for _ in range(steps):
        optimizer.zero_grad()
        distance = objective(network, batch, 0.0)[objective.names.index("distill_loss")]
        distance.backward()
        optimizer.step()
        values.append(distance.item())
    return values


@pytest.mark.parametrize("task", ["detect", "obb", "classify"])
def test_a_model_has_nothing_to_learn_from_itself(task):
    weights = with_random_statistics(tiny_model(task).weights)
    assert distances(weights, weights, 1) == [pytest.approx(0, abs=1e-3)]


def test_a_student_of_another_family_and_fewer_levels_comes_closer_to_its_teacher():
    teacher, student = (
        with_random_statistics(tiny_model("detect").weights),
        tiny_model("detect", like_yolo26=True).weights,
    )
    first, *_, last = distances(replace(student, graph=without_level(student.graph, 8)), teacher, 20)
    assert last < 0.8 * first
