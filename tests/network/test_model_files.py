import json
from pathlib import Path

import pytest
from support import EVERY_BLOCK, TINY_MODEL

from lookonce import YOLO, LookonceError
from lookonce.network.model_file import CONFIGS, read_model_file
from lookonce.network.serialisation import graph_from_json, graph_to_json
from lookonce.network.summary import summarise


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


@pytest.mark.parametrize(("folder", "models"), [("reference", 50), ("reference/later-families", 26)])
def test_parameters_and_tensor_names_are_the_references(shared, folder, models):
    counts = json.loads((shared.parent / folder / "parameters.json").read_text())
    assert len(counts) == models
    for name, expected in counts.items():
        graph = read_model_file(Path(f"{name}.yaml"))
        assert (summarise(graph, (640, 640)).parameters, graph.head.classes) == tuple(expected.values())
    for listing in (shared.parent / folder / "tensors").iterdir():
        tensors = YOLO(f"{listing.stem}.yaml").weights.tensors
        found = {name: "x".join(map(str, tensor.shape)) for name, tensor in tensors.items()}
        assert found == dict(map(str.split, listing.read_text().splitlines()))


@pytest.mark.parametrize("name", ["all.yaml", "yolo26n-pose.yaml", "yolo26n-seg.yaml", "yolo11n-cls.yaml"])
def test_a_stored_graph_comes_back_equal(name):
    Path("all.yaml").write_text(EVERY_BLOCK)
    graph = read_model_file(Path(name))
    assert graph_from_json(json.loads(json.dumps(graph_to_json(graph)))) == graph


def test_letter_in_the_name_scales_a_users_file(tmp_path):
    (tmp_path / "yolo11-mine.yaml").write_text((CONFIGS / "yolo11.yaml").read_text())
    assert read_model_file(tmp_path / "yolo11m-mine.yaml") == read_model_file(Path("yolo11m.yaml"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("C2f", "C2F", "no block 'C2F'"),
        ("C2f", "A2C2f", "YOLO12"),
        ("nc: 4", "nc: 4\nanchors: [[10, 13]]", "original, anchor-based YOLOv5"),
        ("nc: 4", "nc: 4\nend2end: 'False'", "True or False"),
        ("Detect", "Detekt", "last layer must be a head"),
        ("Detect, [nc]", "Pose, [nc, [4, 5]]", "2 or 3 values"),
        ("Detect", "Classify", "layer 6"),
        ("[3, 5]", "[3, 9]", "earlier layers"),
        ("[-1, 1, SPPF, [16, 5]]", "[[-1, 1], 1, Concat, [1]]", "layer 5.*different strides"),
        ("[16, True]]", "[16, True]", r"model.yaml:\d+: this is not valid YAML"),
        ("nc: 4", "nc: 4\nactivation: __import__('os').getcwd()", "activation is written like"),
        ("[-1, 1, C2f", "[-1, 99999999, C2f", "repeated more than"),
        ("[8, 3, 2]", "[8, 3, 2, 0]", "layer 0.*evenly"),
        ("[8, 3, 2]", "[99992, 99, 2]]\n  - [-1, 1, Conv, [99992, 99]", "parameters"),
    ],
)
def test_a_broken_model_file_is_named(old, new, message, tmp_path):
    (tmp_path / "model.yaml").write_text(TINY_MODEL.replace(old, new))
    with pytest.raises(LookonceError, match=message):
        YOLO(tmp_path / "model.yaml")
