import argparse
import io
import os
import pickle
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import TINY_MODEL, python, serving, tiny_model, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.backends.torch.module import Conv, Network
from lookonce.network.activations import Activation


def convs(model):
    return [module for module in model.modules() if isinstance(module, Conv)]


def peer_checkpoint(weights, change=lambda model: None, model_file=TINY_MODEL, **entries):
    """The bytes of a checkpoint laid out as ultralytics' are, pickled from our own modules."""
    model = torch.nn.Module()
    model.model = Network(weights.graph, weights.tensors).model
    for conv in convs(model):
        conv.act = torch.nn.SiLU()
    model.yaml, model.names = yaml.safe_load(model_file), dict(enumerate(weights.names))
    change(model)
    torch.save({"model": None, "ema": model, "train_args": {"imgsz": 96}} | entries, buffer := io.BytesIO())
    return buffer.getvalue()


def fuse(model):
    for conv in convs(model.eval()):
        conv.conv = torch.nn.utils.fuse_conv_bn_eval(conv.conv, conv.bn)
        del conv.bn


def loaded(content, name="model.pt"):
    Path(name).write_bytes(content)
    return YOLO(name)


@pytest.fixture(scope="module")
def checkpoint(tiny_weights):
    return peer_checkpoint(YOLO(tiny_weights).weights)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_peer_checkpoint_keeps_every_value(tiny, dtype):
    model = loaded(peer_checkpoint(tiny.weights, lambda model: model.to(dtype)))
    assert (model.names, model.weights.image_size) == (tiny.names, 96)
    for name, tensor in tiny.weights.tensors.items():  # the kernels are channels-last, so not contiguous
        np.testing.assert_array_equal(model.weights.tensors[name], torch.tensor(tensor).to(dtype).float())


def test_eps_and_activations_come_from_the_modules(tiny):
    def change(model):
        for conv in convs(model):
            conv.bn.eps, conv.act = 1e-5, torch.nn.LeakyReLU(0.1)
        model.model[5].cv1.act = torch.nn.Identity()

    nodes = loaded(peer_checkpoint(tiny.weights, change)).weights.graph.nodes
    assert (nodes["model.0"].eps, nodes["model.0"].activation) == (1e-5, Activation("LeakyReLU", 0.1))
    assert nodes["model.5.cv1"].activation == Activation("Identity")


class Normalize:
    def __init__(self, mean, std):
        self.mean, self.std = mean, std


@pytest.mark.parametrize("kind", [tuple, torch.tensor])
def test_an_early_classifier_keeps_its_normalisation(kind):
    weights = with_random_statistics(tiny_model("classify").weights)
    mean, deviation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def change(model):
        model.transforms = argparse.Namespace(transforms=[Normalize(kind(mean), kind(deviation))])

    loaded(peer_checkpoint(weights, change, Path("tiny-classify.yaml").read_text(), train_args={}))
    image = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    normalised = torch.tensor((image[..., ::-1] / 255 - mean) / deviation).float().permute(2, 0, 1)[None]
    [outputs] = Network(weights.graph, weights.tensors).eval().head_outputs(normalised)
    expected = outputs.classes.flatten().softmax(dim=0).detach()
    for engine in ("openvino", "onnxruntime", "torch"):
        [result] = YOLO(YOLO("model.pt").save("own"))(image, engine=engine, precision="fp32")
        np.testing.assert_allclose(result.probs.data, expected, atol=1e-5)


def test_fused_checkpoint_predicts_the_same(tiny, shapes):
    photo, options = shapes.parent / "images/val/000.jpg", {"precision": "fp32", "max_det": 5}
    fused = loaded(peer_checkpoint(tiny.weights, fuse))
    np.testing.assert_allclose(fused(photo, **options)[0].boxes.data, tiny(photo, **options)[0].boxes.data, atol=1e-3)


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
@pytest.mark.parametrize("one_to_one", [False, True])
def test_a_fused_checkpoint_may_hold_one_set_of_branches(task, one_to_one):
    weights = with_random_statistics(tiny_model(task, like_yolo26=True).weights)
    model_file = Path(f"tiny-{task}.yaml").read_text()

    def restore_activations(model):
        for name, conv in model.named_modules():
            if isinstance(conv, Conv):
                conv.act = getattr(torch.nn, weights.graph.nodes[name].activation.name)()

    whole = loaded(peer_checkpoint(weights, restore_activations, model_file))
    one_set = weights.for_inference(one_to_one=one_to_one)
    fused = loaded(peer_checkpoint(one_set, lambda model: (restore_activations(model), fuse(model)), model_file))
    image = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    options = {"precision": "fp32", "max_det": 5, "conf": 0.001}
    [found], [expected] = (model(image, nms=not one_to_one, **options) for model in (fused, whole))
    assert len(found) == 5
    np.testing.assert_allclose((found.obb or found.boxes).data, (expected.obb or expected.boxes).data, atol=1e-3)
    if not one_to_one:
        with pytest.raises(LookonceError, match="fused without its one-to-one branches"):
            fused(image, nms=False)


def test_foreign_objects_are_inert(tiny):
    others = [
        Path("a"),
        np.float64(1),
        getattr,
        {1, 2},
        torch.nn.BCELoss(),
        torch.zeros(()),
        torch.zeros(0),
        {(1, 2): 3},
    ]
    content = peer_checkpoint(tiny.weights, others=others, train_args=argparse.Namespace(imgsz=[128, 160]))
    assert loaded(content).weights.image_size == 160


def test_hostile_checkpoint_is_refused_and_never_run(tiny):
    class Payload:
        def __reduce__(self):
            return os.system, ("touch ran",)

    with pytest.raises(LookonceError, match=rf"model\.pt tries to run {os.name}\.system.*Delete"):
        loaded(peer_checkpoint(tiny.weights, payload=Payload()))
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.yaml["backbone"][3].__setitem__(2, "A2C2f"), "YOLO12"),
        (lambda model: model.yaml.update(anchors=[[10, 13]]), "original, anchor-based YOLOv5"),
        (lambda model: model.model[3].add_module("attention", torch.nn.Linear(2, 2)), "model.3.attention.weight"),
        (lambda model: model.model[0].conv.weight.data.fill_(torch.nan), "not finite"),
        (lambda model: model.model[0].add_module("loop", model.model), "does not end"),
        (lambda model: delattr(model, "yaml"), "no YOLO model"),
    ],
)
def test_other_checkpoints_are_refused_by_name(tiny, change, message):
    with pytest.raises(LookonceError, match=message):
        loaded(peer_checkpoint(tiny.weights, change))


def test_cut_files_are_named(checkpoint, tiny_weights):
    for name, content in (("cut.pt", checkpoint), ("cut.safetensors", tiny_weights.read_bytes())):
        with pytest.raises(LookonceError, match=f"{name} is cut short.*again"):
            loaded(content[: len(content) // 2], name)


def with_pickle(checkpoint, change):
    with zipfile.ZipFile(io.BytesIO(checkpoint)) as source, zipfile.ZipFile(buffer := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name.endswith("data.pkl") else source.read(name))
    return buffer.getvalue()


def edited(content, edits):
    content = bytearray(content)
    for place, value in edits:
        content[int(place * (len(content) - 1))] = value
    return bytes(content)


EDITS = st.lists(
    st.tuples(st.integers(0, 99_999).map(lambda n: n * 0.618034 % 1), st.integers(0, 255)), min_size=1, max_size=3
)


@given(EDITS, st.binary(max_size=60), st.integers(0, 4))
def test_any_bytes_give_a_model_or_our_error(checkpoint, tiny_weights, edits, noise, kind):
    stored = tiny_weights.read_bytes()
    header = 8 + int.from_bytes(stored[:8], "little")
    content = [
        lambda: with_pickle(checkpoint, lambda data: edited(data, edits)),
        lambda: with_pickle(checkpoint, lambda data: noise),
        lambda: edited(checkpoint, edits),
        lambda: noise,
        lambda: edited(stored[:header], edits) + stored[header:],
    ][kind]()
    with suppress(LookonceError):
        assert loaded(content, "model.safetensors" if kind == 4 else "model.pt").weights.is_finite()


@pytest.mark.parametrize(
    "bomb",
    [
        b"\x80\x02Nr\xff\xff\xff\x7f.",  # a memo of two billion entries
        b"\x80\x02})" + b"\x85" * 500_000 + b"Ns.",  # a key too deep to hash
        b"\x80\x02})q\x00" + b"h\x00\x86q\x00" * 200 + b"Ns.",  # a key of 2^200 parts
    ],
    ids=["memo", "deep", "wide"],
)
def test_pickle_bombs_fizzle(checkpoint, bomb):
    with pytest.raises(LookonceError, match="no YOLO model"):
        loaded(with_pickle(checkpoint, lambda data: bomb))


def test_real_checkpoints_load_without_torch(shared):
    code = """
import sys
sys.modules["torch"] = None
from lookonce import YOLO
for path in sys.argv[1:]: print(YOLO(path).names[2])
"""
    files = [shared / "weights" / name for name in ("yolov8n.pt", "yolov8n-8.0.0.pt", "bccd-n.pt")]
    assert python(code, *files).stdout.split() == ["car", "car", "WBC"]
    recent, early = (YOLO(file).weights for file in files[:2])
    assert early.graph == recent.graph
    assert YOLO(shared / "weights/yolov8n-pose.pt").task == "pose"


@pytest.mark.parametrize("name", ["copy.pt", "copy.safetensors"])
def test_saved_weights_keep_everything(checkpoint, name):
    model = loaded(checkpoint)
    again = YOLO(model.save(name)).weights
    assert (again.graph, again.names, again.image_size) == (model.weights.graph, model.weights.names, 96)
    assert [(ancestor.name, ancestor.licence) for ancestor in again.ancestry] == [("model.pt", "AGPL-3.0")]
    np.testing.assert_equal(again.tensors, model.weights.tensors)


@pytest.mark.parametrize(
    ("metadata", "message"), [(None, "not written by lookonce"), ({"lookonce": '{"format_version": 99}'}, "Upgrade")]
)
def test_foreign_safetensors(metadata, message):
    with pytest.raises(LookonceError, match=message):
        loaded(safetensors.numpy.save({"a": np.zeros(1)}, metadata), "model.safetensors")


def test_load_copies_what_fits(tiny, tiny_yaml, tiny_weights):
    model = YOLO(tiny_yaml).load(tiny_weights)
    assert model.names == tiny.names
    np.testing.assert_equal(model.weights.tensors, tiny.weights.tensors)


def test_a_model_can_be_pickled_after_use(tiny):
    image = np.zeros((96, 96, 3), np.uint8)
    expected = tiny(image, save=True)[0].boxes.data
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(tiny))(image)[0].boxes.data, expected)


def cached_files():
    return [path.name for path in Path(os.environ["LOOKONCE_CACHE"]).rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", ["yolov8n.pt", "yolo11n.pt", "yolo26x-obb.pt"])
def test_official_name_is_downloaded_once(name, checkpoint, monkeypatch, capsys):
    with serving(checkpoint) as (address, asked):
        monkeypatch.setenv("LOOKONCE_WEIGHTS_URL", f"{address}/mirror/")
        assert YOLO(name).names == YOLO(name).names
        with pytest.raises(FileNotFoundError):
            YOLO(f"weights/{name}")
    assert (asked, cached_files()) == ([f"/mirror/{name}"], [name])
    assert capsys.readouterr().err.count("AGPL-3.0") == 1


@pytest.mark.parametrize("cut", [True, False])
def test_bad_download_leaves_nothing(checkpoint, monkeypatch, cut):
    with serving(checkpoint if cut else b"<html>Log in</html>", cut=cut) as (address, _):
        monkeypatch.setenv("LOOKONCE_WEIGHTS_URL", address)
        with pytest.raises(LookonceError, match="connection ended" if cut else "not a checkpoint"):
            YOLO("yolov8n.pt")
    assert cached_files() == []


def test_offline_error_says_where_the_file_goes():
    with pytest.raises(LookonceError, match=re.escape(f"current folder or at {os.environ['LOOKONCE_CACHE']}")):
        YOLO("yolov8s.pt")
    with pytest.raises(LookonceError, match="YOLO12"):
        YOLO("yolo12n.pt")
