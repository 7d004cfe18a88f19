from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import EVERY_BLOCK, tiny_model, with_random_statistics

from lookonce import YOLO
from lookonce.backends.torch.module import run_once
from lookonce.checkpoints.storage import save_weights
from lookonce.network.nodes import Conv
from lookonce.network.passes.pruning import output_axis, trace_channels, with_channels, with_classes, without_level
from lookonce.network.passes.rewriting import map_heads

PIXELS = np.random.default_rng(0).integers(0, 256, (1, 3, 64, 64), np.uint8)
TASKS = ["detect", "segment", "pose", "obb", "classify"]


def model_named(name):
    if name == "every block":
        Path("every.yaml").write_text(EVERY_BLOCK)
        return YOLO("every.yaml")
    return YOLO(name) if name.endswith(".yaml") else tiny_model(name.removesuffix("26"), like_yolo26="26" in name)


def outputs(graph, tensors):
    return run_once(graph, tensors, PIXELS, [node for head in graph.head.branch_sets for node in head.outputs])


def saved(weights):
    save_weights(weights, Path("saved.safetensors"))
    return YOLO("saved.safetensors")


@pytest.mark.parametrize("name", [*TASKS, "segment26", "pose26", "every block", "yolo11n.yaml"])
def test_removing_channels_equals_silencing_them(name):
    weights, random = with_random_statistics(model_named(name).weights), np.random.default_rng(0)
    channels = trace_channels(weights.graph)
    kept = np.ones(channels.count, bool)
    for group in channels.groups:
        kept[random.permutation(group.ids)[: len(group.ids) // 2]] = False
    silenced = dict(weights.tensors)
    for node in weights.graph.nodes.values():
        for tensor in (
            [f"{node.name}.bn.weight", f"{node.name}.bn.bias"] if isinstance(node, Conv) else node.tensor_shapes
        ):
            axis = output_axis(node, silenced[tensor].shape)
            silenced[tensor] = (silenced[tensor].swapaxes(axis, -1) * kept[channels.of_node[node.name]]).swapaxes(
                axis, -1
            )

    graph, tensors = with_channels(weights.graph, weights.tensors, channels, kept)
    assert {name: tensor.shape for name, tensor in tensors.items()} == graph.tensor_shapes
    assert sum(tensor.size for tensor in tensors.values()) < 0.9 * sum(tensor.size for tensor in silenced.values())
    expected = outputs(weights.graph, silenced)
    for output, values in outputs(graph, tensors).items():
        np.testing.assert_allclose(values, expected[output], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["detect26", "classify"])
def test_kept_classes_keep_their_logits(name):
    weights = with_random_statistics(model_named(name).weights)
    graph, tensors = with_classes(weights.graph, weights.tensors, [3, 1])
    before, after = outputs(weights.graph, weights.tensors), outputs(graph, tensors)
    for node in graph.head.class_outputs:
        np.testing.assert_allclose(after[node.name], before[node.name][:, [3, 1]], atol=1e-5)


@pytest.mark.parametrize("engine", ["openvino", "torch"])
def test_a_dropped_level_gives_no_boxes_and_the_other_is_unchanged(tiny, engine):
    image, options = PIXELS[0].transpose(1, 2, 0), {"conf": 0, "iou": 1, "imgsz": 64, "precision": "fp32"}
    fewer = saved(replace(tiny.weights, graph=without_level(tiny.weights.graph, 8)))
    whole, coarse = (model(image, engine=engine, **options)[0].boxes.data.numpy() for model in (tiny, fewer))
    assert (len(whole), len(coarse)) == (64 + 16, 16)
    assert np.abs(coarse[:, None] - whole).max(axis=2).min(axis=1).max() < 1e-3


@pytest.mark.parametrize("task", ["detect", "pose"])
def test_a_dense_head_is_stored_and_finds_the_same(task):
    weights = with_random_statistics(tiny_model(task).weights)
    options = {"source": PIXELS[0].transpose(1, 2, 0), "conf": 0, "imgsz": 64, "precision": "fp32"}
    expected = saved(weights)(**options)[0].boxes.data
    dense = saved(replace(weights, graph=map_heads(weights.graph, lambda head: replace(head, sparse=False))))
    assert not dense.weights.graph.head.sparse
    for model in (dense, YOLO(dense.export("openvino"))):
        np.testing.assert_allclose(model(**options)[0].boxes.data, expected, atol=1e-2)
