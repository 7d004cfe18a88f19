import os
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import TINY_MODEL, with_random_statistics

from lookonce import YOLO
from lookonce.checkpoints.storage import save_weights
from lookonce.cli.shapes import draw_dataset

# A shell's background job ignores Ctrl-C, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "quick", max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("linux") and sys.platform != "linux":
        pytest.skip("needs Linux")


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))
    monkeypatch.setenv("LOOKONCE_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("LOOKONCE_WEIGHTS_URL", "http://127.0.0.1:9")


@pytest.fixture
def pretend_fp16(monkeypatch):
    """Let the CPU train with precision=fp16. The loss is scaled as on a GPU, and the kernels run in fp32."""
    import torch

    autocast = torch.autocast
    monkeypatch.setattr("lookonce.training.solver.precision.trains_in_fp16", lambda device: True)
    monkeypatch.setattr(torch, "autocast", lambda device, *_, **__: autocast(device, enabled=False))
    monkeypatch.setattr("lookonce.engines.torch.engine.DTYPES", dict.fromkeys(("fp32", "bf16", "fp16"), torch.float32))


@pytest.fixture(scope="session")
def shared():
    """The real weights and datasets."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the real weights and data in ../shared")
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return draw_dataset(tmp_path_factory.mktemp("shapes"), {"train": 24, "val": 7, "test": 3}, 96)


@pytest.fixture(scope="session")
def task_data(shapes, tmp_path_factory):
    """For each task, the folder of the shapes with labels of its kind, made from their boxes."""
    folders = {"detect": shapes.parent}
    for task in ("segment", "pose", "obb"):
        folders[task] = shutil.copytree(shapes.parent, tmp_path_factory.mktemp(task) / "set")
        for file in folders[task].glob("labels/*/*.txt"):
            number, x, y, width, height = np.loadtxt(file, ndmin=2).T
            diamond, seen = [x - width / 2, y, x, y - height / 2, x + width / 2, y, x, y + height / 2], 0 * x + 2
            points = [x, y, width, height, *diamond[:2], seen, *diamond[4:6], seen, *diamond[2:4], seen]
            np.savetxt(file, np.column_stack([number, *(points if task == "pose" else diamond)]), "%g")
    with (folders["pose"] / "data.yaml").open("a") as file:
        file.write("kpt_shape: [3, 3]\nflip_idx: [1, 0, 2]\n")
    folders["classify"] = tmp_path_factory.mktemp("classify")
    for image in shapes.parent.glob("images/*/*.jpg"):
        name = ("circle", "triangle", "square", "star")[int(image.stem) % 4]
        (folder := folders["classify"] / image.parent.name / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    return folders


@pytest.fixture(scope="session")
def tiny_yaml(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.yaml"
    path.write_text(TINY_MODEL)
    return path


@pytest.fixture(scope="session")
def tiny_weights(tiny_yaml):
    """Untrained, but with logits near 0, so that it finds something anywhere."""
    weights = with_random_statistics(YOLO(tiny_yaml).weights)
    for classes in weights.graph.head.class_outputs:
        weights.tensors[f"{classes.name}.bias"] = np.full(4, -1, np.float32)
    path = tiny_yaml.with_suffix(".safetensors")
    save_weights(replace(weights, names=("circle", "triangle", "square", "star"), image_size=96), path)
    return path


@pytest.fixture
def tiny(tiny_weights):
    return YOLO(tiny_weights)
