"""Torch, ONNX Runtime and OpenVINO compute the same from one graph."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from narrowing import narrowed
from support import EVERY_BLOCK, tiny_model, with_random_statistics

from lookonce import YOLO
from lookonce.backends.torch.module import Network
from lookonce.checkpoints.storage import read_weights, save_weights
from lookonce.checkpoints.weights import initial_weights
from lookonce.engines.engine import EngineSettings
from lookonce.engines.selection import Engines
from lookonce.network.activations import ACTIVATIONS
from lookonce.network.model_file import CONFIGS, read_model_file

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 64, 128, 3), np.uint8)
DETECTORS = sorted(path.stem for path in CONFIGS.iterdir() if "-cls" not in path.stem)
MODELS = [
    *sorted(path.stem for path in CONFIGS.iterdir()),
    *(f"{name}{suffix}" for name in ("yolov8", "yolo11", "yolo26") for suffix in ("-seg", "-pose", "-obb")),
]


def at_scale(model, scale):
    family, dash, variant = model.partition("-")
    return Path(f"{family.replace('5u', f'5{scale}u') if '5u' in family else family + scale}{dash}{variant}.yaml")


def lively_weights(graph):
    """Random weights, with BatchNorm's statistics measured, so that the image matters at the outputs."""
    weights = with_random_statistics(initial_weights(graph))
    for name in weights.tensors:  # at full gain, a deep random network amplifies the engines' rounding
        if name.endswith("bn.weight"):
            weights.tensors[name] *= 0.6
    network = Network(graph, weights.tensors)
    for batch_norm in network.batch_norms():
        batch_norm.momentum, batch_norm.eps = 1.0, 0.1
    with torch.no_grad():
        network(torch.from_numpy(IMAGES))
    measured = {name: tensor.numpy() for name, tensor in network.state_dict().items() if ".running_" in name}
    measured = {name: tensor + np.float32(0.1 * name.endswith("var")) for name, tensor in measured.items()}
    return replace(weights, tensors=weights.tensors | measured)


def candidates(weights, engine, one_to_one):
    return Engines(weights).get(EngineSettings(engine, "cpu", "fp32", 1, 1, one_to_one)).run(IMAGES[:1], 0)[0]


def assert_engines_agree(weights):
    save_weights(weights, Path("saved.safetensors"))
    reloaded = read_weights(Path("saved.safetensors"))
    assert reloaded.graph == weights.graph
    for one_to_one in (False, True)[: len(weights.graph.head.branch_sets)]:
        expected = candidates(weights, "torch", one_to_one)
        assert expected.scores.std() > 0.05 * expected.scores.mean()
        for found in (candidates(reloaded, engine, one_to_one) for engine in ("openvino", "onnxruntime")):
            np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.05)
            np.testing.assert_allclose(found.scores, expected.scores, rtol=2e-3, atol=1e-6)
            for part, tolerance in (("extras", 0.02), ("prototypes", 2e-3)):
                if getattr(expected, part) is not None:
                    np.testing.assert_allclose(getattr(found, part), getattr(expected, part), 1e-4, tolerance)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize("model", MODELS)
def test_every_model_narrowed_to_random_widths(model, seed):
    graph = read_model_file(at_scale(model, "nsml"[seed]))
    narrow = narrowed(graph, np.random.default_rng([seed, *model.encode()]))
    assert len({node.channels for node in narrow.nodes.values()}) > 8
    assert_engines_agree(lively_weights(narrow))


@pytest.mark.slow
@pytest.mark.parametrize("model", DETECTORS)
def test_every_detector_at_its_largest(model):
    assert_engines_agree(lively_weights(read_model_file(at_scale(model, "x"))))


@pytest.mark.parametrize("activation", [f"nn.{name}({'0.1' * (name == 'LeakyReLU')})" for name in ACTIVATIONS])
def test_every_block_and_activation(activation):
    Path("all.yaml").write_text(f"{EVERY_BLOCK}activation: {activation}")
    assert_engines_agree(lively_weights(read_model_file(Path("all.yaml"))))


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb", "classify"])
def test_a_narrowed_model_trains_resumes_and_exports(task, task_data):
    graph = narrowed(tiny_model(task, like_yolo26=True).weights.graph, np.random.default_rng(0))
    save_weights(replace(lively_weights(graph), image_size=64), Path("narrow.safetensors"))
    model = YOLO("narrow.safetensors")
    model.train(data=task_data[task], epochs=1, batch=8, plots=False)
    model.train(resume=True, epochs=2)
    last = YOLO(model.trainer.last)
    assert (last.weights.epoch, last.weights.graph) == (2, graph)
    assert YOLO(last.export(nms=False)).task == task
