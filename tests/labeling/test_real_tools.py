"""Our files in the tools that they are for. Each tool is installed into an environment of its own, and runs in a
network namespace that has only loopback. `TOOL_ENVIRONMENTS` names a folder in which to keep those between runs."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_datasets import read
from random_datasets import NAMES, assert_same_labels, random_dataset

from lookonce.datasets.formats import writer_named
from lookonce.datasets.writing import write_dataset

pytestmark = pytest.mark.slow
TASKS = ("detect", "segment", "obb", "pose")


@pytest.fixture(scope="module")
def run_with(tmp_path_factory):
    home = Path(os.environ.get("TOOL_ENVIRONMENTS") or tmp_path_factory.mktemp("tools"))

    def run(package, *arguments):
        if not (home / package).exists():
            subprocess.run([sys.executable, "-m", "venv", home / package], check=True)
            subprocess.run([home / package / "bin/pip", "install", "-q", package], check=True)
        alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        environment = {"PATH": os.environ["PATH"], "HOME": os.getcwd(), "LANG": "C.UTF-8"}
        program = Path(__file__).with_name(f"in_{package.replace('-', '_')}.py")
        subprocess.run([*alone, home / package / "bin/python", program, *arguments], check=True, env=environment)

    return run


@pytest.mark.parametrize("key", ["cvat", "coco"])
@pytest.mark.parametrize("task", TASKS)
def test_datumaro_reads_cvat_and_coco(run_with, key, task):
    dataset = random_dataset(0, task, ["train", "val"] if task in ("detect", "obb") else ["all"])
    write_dataset(dataset, writer_named(key), Path("set"))
    run_with("datumaro", "set", key)
    items = {(subset, tuple(shape)): shapes for subset, shape, shapes in json.loads(Path("read.json").read_text())}
    assert len(items) == sum(map(len, dataset.splits.values()))
    for split, samples in dataset.splits.items():
        for sample in samples:
            [shapes] = [
                own for (subset, shape), own in items.items() if shape == sample.shape and split in (subset, "all")
            ]
            kinds = {"segment": "polygon", "obb": "polygon" if key == "coco" else "rotated_bbox"}
            objects, own = sample.objects, [shape for shape in shapes if shape[0] == kinds.get(task, "bbox")]
            assert [name for _, name, _ in own] == [NAMES[number] for number in objects.classes]
            for (_, _, corners), box in zip(own, objects.boxes, strict=True):
                np.testing.assert_allclose([*np.min(corners, axis=0), *np.max(corners, axis=0)], box, atol=0.5)
            if task == "pose":
                points = np.reshape([value for shape in shapes if shape[0] == "points" for value in shape[2]], (-1, 2))
                expected = objects.keypoints[objects.keypoints[..., 2] > 0][:, :2]
                np.testing.assert_allclose(points[points.any(axis=1)], expected, atol=0.5)


def test_label_studio_imports_ours_and_its_export_reads_back_equal(run_with):
    datasets = {}
    for task in TASKS:
        datasets[task] = dataset = random_dataset(0, task, ["all"])
        dataset.splits["all"][:3] = [replace(sample, unreviewed=True) for sample in dataset.splits["all"][:3]]
        write_dataset(dataset, writer_named("label-studio"), Path(task))
    run_with("label-studio", *TASKS)
    for task, dataset in datasets.items():
        found = read(f"{task}/corrected.json", task=task)
        assert_same_labels(found, dataset, task)
        assert (found.names, found.keypoints) == (NAMES, dataset.keypoints)
        assert not any(sample.unreviewed for sample in found.splits["all"])
