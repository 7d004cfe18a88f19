import json
from pathlib import Path

import numpy as np
import pytest
from support import TINY_MODEL, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.architecture.model_file import CONFIGS, read_model_file
from lookonce.architecture.rows import ACTIVATIONS, Architecture
from lookonce.architecture.summary import summarise
from lookonce.engines.base import EngineSettings
from lookonce.engines.selection import Engines

ENDINGS = ("", "-p2", "-p6", "-seg", "-seg-p6", "-pose", "-pose-p6", "-obb", "-cls")
EVERY_BLOCK = """
nc: 3
backbone:
  - [-1, 1, Conv, [8, 6, 2, 2]]
  - [-1, 1, DWConv, [16, 3, 2]]
  - [-1, 2, Bottleneck, [16, True, 2, [1, 3], 0.5]]
  - [-1, 1, Conv, [16, 3, 2, None, 2, 2, False]]
  - [-1, 2, C2, [24]]
  - [-1, 1, Conv, [24, 3, 2, None, 1, 1, nn.ReLU()]]
  - [-1, 2, C3, [24, True, 1, 0.67]]
  - [-1, 1, SPP, [24, [3, 5]]]
  - [-1, 1, SPPF, [24, 3]]
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 2, C2f, [16, True]]
  - [[-1, 8], 1, Detect, [nc]]
"""


def assert_forms_agree(model):
    engines = Engines(with_random_statistics(model.weights))
    image = np.random.default_rng(0).integers(0, 256, (64, 128, 3), np.uint8)
    names = ("torch", "openvino", "onnxruntime")
    expected, *others = (engines.get(EngineSettings(name, "cpu", "fp32", 1, 1)).run([image], 0)[0] for name in names)
    assert expected.scores.std() > 0.01 * expected.scores.mean()
    for found in others:
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.02)
        np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-3, atol=1e-6)
        for part in ("extras", "prototypes"):
            if getattr(expected, part) is not None:
                np.testing.assert_allclose(getattr(found, part), getattr(expected, part), atol=1e-3)


@pytest.mark.parametrize("scale", ["n", *(pytest.param(scale, marks=pytest.mark.slow) for scale in "smlx")])
@pytest.mark.parametrize("variant", ["5{}u", *(f"8{{}}{ending}" for ending in ENDINGS)])
def test_torch_and_onnx_forms_agree_for_every_config(variant, scale):
    assert_forms_agree(YOLO(f"yolov{variant.format(scale)}.yaml"))


@pytest.mark.parametrize("activation", [f"nn.{name}({'0.1' * (name == 'LeakyReLU')})" for name in ACTIVATIONS])
def test_torch_and_onnx_forms_agree_for_every_block(activation, tmp_path):
    (tmp_path / "all.yaml").write_text(f"{EVERY_BLOCK}activation: {activation}")
    assert_forms_agree(YOLO(tmp_path / "all.yaml"))


@pytest.mark.parametrize(
    ("scale", "parameters", "gigaflops"),
    [
        ("n", 3_157_200, 8.7),
        ("s", 11_166_560, 28.6),
        ("m", 25_902_640, 78.9),
        ("l", 43_691_520, 165.1),
        ("x", 68_229_648, 257.8),
    ],
)
def test_published_sizes(scale, parameters, gigaflops):
    summary = summarise(read_model_file(CONFIGS / f"yolov8{scale}.yaml"), (640, 640))
    assert summary.parameters == parameters
    assert summary.gigaflops == pytest.approx(gigaflops, abs=0.06)


def test_parameters_and_tensor_names_are_the_references(shared):
    counts = json.loads((shared.parent / "reference/parameters.json").read_text())
    assert len(counts) == 50
    for name, expected in counts.items():
        architecture = read_model_file(Path(f"{name}.yaml"))
        assert (summarise(architecture, (640, 640)).parameters, architecture.class_count) == tuple(expected.values())
    for name in (path.stem for path in (shared.parent / "reference/tensors").iterdir()):
        lines = (shared.parent / f"reference/tensors/{name}.txt").read_text().splitlines()
        tensors = YOLO(f"{name}.yaml").weights.tensors
        assert {key: "x".join(map(str, tensor.shape)) for key, tensor in tensors.items()} == dict(map(str.split, lines))


def test_stored_architecture_comes_back_equal(tmp_path):
    (tmp_path / "all.yaml").write_text(EVERY_BLOCK)
    architecture = read_model_file(tmp_path / "all.yaml")
    assert Architecture.from_json(json.loads(json.dumps(architecture.to_json()))) == architecture


def test_letter_in_the_name_scales_a_users_file(tmp_path):
    (tmp_path / "yolov8-mine.yaml").write_text((CONFIGS / "yolov8.yaml").read_text())
    assert read_model_file(tmp_path / "yolov8s-mine.yaml").rows[0].settings["channels"] == 32


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("C2f", "C2F", "no block 'C2F'"),
        ("C2f", "C3k2", "YOLO11"),
        ("nc: 4", "nc: 4\nanchors: [[10, 13]]", "original, anchor-based YOLOv5"),
        ("Detect", "Detekt", "last row must be a head"),
        ("Detect, [nc]", "Pose, [nc, [4, 5]]", "2 or 3 values"),
        ("Detect", "Classify", "row 6"),
        ("[3, 5]", "[3, 9]", "earlier rows"),
        ("[-1, 1, SPPF, [16, 5]]", "[[-1, 1], 1, Concat, [1]]", "row 5.*different strides"),
        ("[16, True]]", "[16, True]", r"model.yaml:\d+: this is not valid YAML"),
        ("nc: 4", "nc: 4\nactivation: __import__('os').getcwd()", "activation is written like"),
        ("[-1, 1, C2f", "[-1, 99999999, C2f", "repeated more than"),
        ("[8, 3, 2]", "[8, 3, 2, 0]", "row 0.*evenly"),
        ("[8, 3, 2]", "[99992, 99, 2]]\n  - [-1, 1, Conv, [99992, 99]", "parameters"),
    ],
)
def test_a_broken_model_file_is_named(old, new, message, tmp_path):
    (tmp_path / "model.yaml").write_text(TINY_MODEL.replace(old, new))
    with pytest.raises(LookonceError, match=message):
        YOLO(tmp_path / "model.yaml")
