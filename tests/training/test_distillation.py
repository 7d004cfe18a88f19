from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import tiny_model, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.backends.torch.module import Network
from lookonce.checkpoints.storage import save_weights
from lookonce.geometry.instances import Instances
from lookonce.network.passes.pruning import without_level
from lookonce.options.train import TrainOptions
from lookonce.training.data.batch import Batch
from lookonce.training.distillation import DistillationObjective, _unexplained_share
from lookonce.training.losses.targets import make_targets


def distances(student, teacher, steps, **options):
    """Follow the distillation term alone, and return its value before each step."""
    pixels = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (2, 64, 64, 3), np.uint8))
    rotated = np.array([[24.0, 24, 32, 32, 0]]) if student.task == "obb" else None
    objects = [Instances(np.array([[8.0, 8, 40, 40]]), np.array([1]), rotated=rotated)] * 2
    batch = Batch(pixels, make_targets(objects, (64, 64), student.graph.head))
    objective = DistillationObjective(student, teacher, TrainOptions(**options), torch.device("cpu"))
    network = Network(student.graph, student.tensors, objective.feature_nodes).eval()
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
    assert distances(weights, weights, 1, dis=0) == [pytest.approx(0, abs=1e-3)]


def test_a_student_of_another_family_and_fewer_levels_comes_closer_to_its_teacher():
    teacher, student = (
        with_random_statistics(tiny_model("detect").weights),
        tiny_model("detect", like_yolo26=True).weights,
    )
    first, *_, last = distances(replace(student, graph=without_level(student.graph, 8)), teacher, 20)
    assert last < 0.8 * first


def test_features_of_any_width_match_if_a_linear_map_joins_them():
    generator = torch.Generator().manual_seed(0)
    features, noise, mapping = (torch.randn(shape, generator=generator) for shape in [(4000, 8), (4000, 24), (8, 24)])
    weights = torch.ones(4000)
    assert _unexplained_share(features, features @ mapping + 3, weights).item() == pytest.approx(0, abs=0.01)
    assert _unexplained_share(features, noise, weights).item() == pytest.approx(1, abs=0.01)
    weights[2000:] = 0
    assert _unexplained_share(features, torch.cat([(features @ mapping)[:2000], noise[2000:]]), weights) < 0.01


def saved_teacher(task="detect", names="abcd"):
    weights = with_random_statistics(tiny_model(task, like_yolo26=True).weights)
    save_weights(replace(weights, names=tuple(names), epoch=1), Path("teacher.safetensors"))
    return "teacher.safetensors"


QUICK = {"epochs": 2, "imgsz": 64, "batch": 8, "plots": False, "verbose": False}


def test_a_teacher_that_lacks_the_classes_is_fine_tuned_on_the_same_split(tiny, shapes):
    Path("one-split.yaml").write_text(f"train: {shapes.parent}/images/train\nnames: [circle, triangle, square, star]")
    folder = tiny.train(data="one-split.yaml", distill_model=saved_teacher(), **QUICK).save_dir
    teacher = YOLO("runs/detect/train-teacher/weights/best.pt").weights
    assert teacher.names == tiny.weights.names
    assert teacher.held_out == tiny.weights.held_out != ()
    assert tiny.trainer.metrics["train/distill_loss"] > 0
    np.testing.assert_equal(YOLO(folder / "weights/teacher.safetensors").weights.tensors, teacher.tensors)


def test_a_run_resumes_to_the_same_bytes_without_its_teachers_file(tiny_weights, shapes):
    options = QUICK | {"data": shapes, "distill_model": saved_teacher(names=["star", "square", "triangle", "circle"])}
    unbroken = YOLO(tiny_weights).train(**options).save_dir

    def crash(trainer):
        raise ZeroDivisionError

    model = YOLO(tiny_weights)
    model.add_callback("on_fit_epoch_end", crash)
    with pytest.raises(ZeroDivisionError):
        model.train(**options)
    Path("teacher.safetensors").unlink()
    resumed = YOLO(tiny_weights).train(resume="runs/detect/train2", **options).save_dir
    assert (resumed / "weights/last.pt").read_bytes() == (unbroken / "weights/last.pt").read_bytes()
    assert not list(Path("runs/detect").glob("*teacher"))


def test_an_unfit_teacher_is_refused_before_any_run(tiny, tiny_yaml, shapes):
    for teacher, message in [(saved_teacher("classify"), "another task"), (tiny_yaml, "untrained")]:
        with pytest.raises(LookonceError, match=message):
            tiny.train(data=shapes, distill_model=teacher)
    assert not Path("runs").exists()
