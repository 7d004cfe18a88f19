import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from custom_block import Fuse
from support import TINY_MODEL, python, with_random_statistics
from torch import nn

from lookonce import YOLO, LookonceError, register_block
from lookonce.checkpoints.storage import save_weights
from lookonce.network import custom_blocks

PAGE = (Path(__file__).parents[2] / "docs/own-blocks.md").read_text()
PREDICT = "import sys; from lookonce.cli.main import main; sys.exit(main(['predict', *sys.argv[1:]]))"


@pytest.fixture(autouse=True)
def no_blocks(monkeypatch):
    monkeypatch.setattr(custom_blocks, "_REGISTERED", {})


def test_the_documented_example_and_its_entry_point(shapes):
    model_file, script = (re.search(f"```{kind}\n(.*?)```", PAGE, re.DOTALL)[1] for kind in ("yaml", "python"))
    shutil.copytree(shapes.parent, ".", dirs_exist_ok=True)
    Path("yolov8-attention.yaml").write_text(model_file)
    exec(script, {"__name__": "example"})
    assert len(list(Path("runs/detect/predict").glob("*.jpg"))) == 7
    start, last = YOLO("yolov8n-attention.yaml"), YOLO("runs/detect/train/weights/last.safetensors")
    assert not np.array_equal(*(model.weights.tensors["model.6.gate.0.weight"] for model in (start, last)))
    assert b"example" not in last.ckpt_path.read_bytes()

    arguments = [f"model={last.ckpt_path}", "source=images/test"]
    without = python(PREDICT, *arguments)
    assert (without.returncode, 'register_block("SqueezeExcite"' in without.stderr) == (1, True)

    Path("site/blocks-1.dist-info").mkdir(parents=True)
    Path("site/blocks-1.dist-info/METADATA").write_text("Name: blocks\nVersion: 1")
    Path("site/blocks-1.dist-info/entry_points.txt").write_text("[lookonce.blocks]\nSqueezeExcite = mine:SqueezeExcite")
    Path("site/mine.py").write_text(script.partition("\nregister_block")[0])
    assert (
        python(PREDICT, *arguments, env=os.environ | {"PYTHONPATH": os.pathsep.join(["site", *sys.path])}).returncode
        == 0
    )


def with_layer(layer):
    Path("model.yaml").write_text(
        TINY_MODEL.replace("[-1, 1, Conv, [16, 3, 2]]\n  - [-1, 1, SPPF", f"{layer}\n  - [-1, 1, SPPF")
    )
    return YOLO("model.yaml")


def test_an_unusual_block_trains_the_same_twice_and_leaves_torchs_generator_alone(shapes):
    register_block("Fuse", Fuse)
    before, runs = torch.get_rng_state(), []
    for _ in range(2):
        model = with_layer("[[2, 3], 1, Fuse, [20]]")
        model.train(data=shapes, epochs=1, imgsz=64)
        runs.append(model.trainer.last.read_bytes())
    assert runs[0] == runs[1]
    assert torch.equal(before, torch.get_rng_state())
    assert model.weights.graph.head.strides == [8, 16]
    assert model.weights.tensors["model.4.bn.running_mean"].shape == (24,)
    with pytest.raises(LookonceError, match="engine=openvino cannot run it"):
        model(shapes.parent / "images/test", engine="openvino")
    register_block("Fuse", lambda inputs, channels: Fuse(inputs, 8))
    with pytest.raises(LookonceError, match="other tensors"):
        YOLO(model.trainer.last)(shapes.parent / "images/test")


@pytest.mark.parametrize(
    "options",
    [
        {"format": "onnx"},
        {"format": "onnx", "dynamic": True, "nms": True},
        {"format": "openvino"},
        {"format": "torchscript"},
    ],
)
def test_an_export_runs_without_the_block(options, shapes, monkeypatch):
    register_block("Fuse", Fuse)
    save_weights(with_random_statistics(with_layer("[[2, 3], 1, Fuse, [20]]").weights), Path("own.safetensors"))
    model, photo = YOLO("own.safetensors"), shapes.parent / "images/test/000.jpg"
    expected, path = model(photo, imgsz=96, precision="fp32")[0].boxes.data, model.export(imgsz=96, **options)
    monkeypatch.setattr(custom_blocks, "_REGISTERED", {})
    assert len(expected)
    np.testing.assert_allclose(YOLO(path)(photo)[0].boxes.data, expected, atol=0.01)


@pytest.mark.parametrize(
    ("block", "layer", "message"),
    [
        (Fuse, "[-1, 1, Mine, [8]]", r"layer 4 \(Mine\): it fails on inputs"),
        (lambda channels: nn.Flatten(), "[-1, 1, Mine, []]", "must return one batch"),
        (lambda channels: nn.MaxPool2d(2), "[-1, 2, Mine, []]", "repeated only if"),
        (Fuse, "[-1, 1, os.system, [ls]]", "no block 'os.system'.*register_block"),
    ],
)
def test_a_block_that_cannot_work_is_named(block, layer, message):
    register_block("Mine", block)
    with pytest.raises(LookonceError, match=message):
        with_layer(layer)


def test_a_registered_block_takes_the_place_of_ours_but_not_of_a_head():
    register_block("C3k2", Fuse)
    assert with_layer("[[2, 3], 1, C3k2, [20]]").weights.custom_blocks == ["C3k2"]
    with pytest.raises(LookonceError, match="another name"):
        register_block("Detect", Fuse)
