import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import EVERY_BLOCK, TINY_HEADS, tiny_model, with_random_statistics

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.merging import append_head
from lookonce.checkpoints.pt_files import read_pt, save_pt
from lookonce.checkpoints.storage import describe, save_weights
from lookonce.checkpoints.torch_archive import TorchArchive
from lookonce.checkpoints.ultralytics import read_ultralytics_checkpoint
from lookonce.checkpoints.ultralytics_modules import CLASSES
from lookonce.checkpoints.weights import initial_weights
from lookonce.cli.main import main
from lookonce.network.describing import model_file_of
from lookonce.network.model_file import build_graph
from lookonce.network.passes.pruning import without_level
from lookonce.network.passes.resizing import class_branch_widths, with_outputs, with_widths

IMAGE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
PT = Path("model.pt")


def predictions(weights):
    save_weights(weights, Path("any.safetensors"))
    result = YOLO("any.safetensors")(IMAGE, imgsz=96, tile=0, conf=0, max_det=20, precision="fp32", verbose=False)[0]
    parts = (result.boxes, result.obb, result.keypoints, result.probs)
    return np.concatenate([part.data.ravel() for part in parts if part is not None])


def assert_whole(read, written):
    assert read.graph == written.graph
    assert describe(replace(read, origin=None)) == describe(written)
    assert read.tensors.keys() == written.tensors.keys()
    assert all(np.array_equal(read.tensors[name], tensor) for name, tensor in written.tensors.items())


def assert_round_trip(weights):
    """By our document all comes back. By the pickle alone, as ultralytics reads it, the same predictions do."""
    assert save_pt(weights, PT)
    assert_whole(read_pt(PT), weights)
    pickled = read_ultralytics_checkpoint(PT)
    assert (pickled.names, pickled.image_size, pickled.task) == (weights.names, weights.image_size, weights.task)
    assert predictions(pickled) == pytest.approx(predictions(weights), abs=1e-3)
    return pickled


@pytest.mark.parametrize("like_yolo26", [False, True])
@pytest.mark.parametrize("task", TINY_HEADS)
def test_every_task_comes_back_whole(task, like_yolo26):
    weights = with_random_statistics(tiny_model(task, like_yolo26=like_yolo26).weights)
    names = ("naïve", "=1+1", "猫", "007")
    assert_round_trip(replace(weights, names=names, image_size=96, held_out=("val:abc",), epoch=3, score=0.5, tile=64))


def test_every_block_comes_back_whole():
    Path("blocks.yaml").write_text(EVERY_BLOCK + "activation: nn.LeakyReLU(0.2)\n")
    assert_round_trip(with_random_statistics(YOLO("blocks.yaml").weights))


@pytest.mark.parametrize("name", ["yolov8n-seg", "yolo11m-pose", "yolo26n-obb", "yolov8n-p6", "yolov5nu"])
def test_the_model_file_builds_the_same_network_after_a_fine_tune(name):
    pretrained = YOLO(f"{name}.yaml").weights.graph
    assert build_graph(model_file_of(pretrained), PT) == pretrained
    graph = with_widths(with_outputs(pretrained, 3, (4, 2)), class_branch_widths(pretrained))
    built = build_graph(model_file_of(graph), PT)
    assert (built.layers[:-1], built.head.classes) == (graph.layers[:-1], 3)
    assert built.head.keypoint_shape == graph.head.keypoint_shape


@pytest.mark.parametrize("name", ["1/weights/last", "2/models/every-block", "2/models/pose", "2/models/classify"])
def test_weights_of_earlier_formats_have_a_way_back(name):
    assert_round_trip(replace(YOLO(Path(__file__).parents[1] / f"stored/{name}.safetensors").weights, origin=None))


def outline(module):
    """The classes, the settings and the tensors' names of a pickled module and all within it."""
    state = module.attributes
    settings = {key: value for key, value in state.items() if isinstance(value, int | float | str | tuple)}
    for key in ("training", "np", "inplace", "max_det", "_end2end"):
        settings.pop(key, None)
    tensors = {key for kind in ("_parameters", "_buffers") for key, value in state[kind].items() if value}
    return module.name, settings, tensors, {key: outline(child) for key, child in state["_modules"].items()}


@pytest.mark.parametrize("name", ["bccd-n", "hituav-n-obb", "trashnet-n-cls", "yolo26n-seg-road"])
def test_the_modules_are_those_of_real_checkpoints(shared, name):
    outlines = []
    for path in (original := shared / f"weights/{name}.pt", YOLO(original).save(PT)):
        with zipfile.ZipFile(path) as file:
            content = TorchArchive(path, file).content
        outlines.append(outline((content.get("ema") or content["model"]).attributes["_modules"]["model"]))
    assert outlines[0] == outlines[1]


def test_torch_loads_it_in_its_restricted_mode(tiny):
    torch = pytest.importorskip("torch")
    allowed = [set]
    for dotted in [*CLASSES.values(), "ultralytics.nn.tasks.DetectionModel"]:
        module, _, name = dotted.rpartition(".")
        if module.startswith("ultralytics"):
            allowed.append((type(name, (torch.nn.Module,), {}), dotted))
        else:
            allowed.append(getattr(torch.nn, name))
    with torch.serialization.safe_globals(allowed):
        state = torch.load(tiny.save(PT), weights_only=True, mmap=True)["model"].state_dict()
    assert all(np.array_equal(state[name], tensor) for name, tensor in tiny.weights.tensors.items())
    assert {tensor.dtype for tensor in state.values()} == {torch.float32, torch.int64}


def test_equal_weights_give_equal_bytes(tiny):
    assert tiny.save("a.pt").read_bytes() == tiny.save("b.pt").read_bytes()


@pytest.mark.parametrize("kind", ["two heads", "a level dropped", "uneven split"])
def test_a_model_that_ultralytics_has_no_structure_for_names_its_way_out(tiny, kind, capsys):
    weights = replace(tiny.weights, origin=None)
    if kind == "two heads":
        weights = append_head(weights, replace(weights, names=tuple("abcd")), 4)
    elif kind == "a level dropped":
        weights = replace(weights, graph=without_level(weights.graph, 8))
    else:
        graph = with_widths(weights.graph, {"model.3.cv1": 12}, {"model.3.cv1": [4, 8]})
        weights = initial_weights(graph)
    assert not save_pt(weights, PT)
    assert_whole(read_pt(PT), weights)
    YOLO(PT).save("again.pt")
    [line] = capsys.readouterr().err.splitlines()
    assert "ONNX" in line


def test_damage_is_named(tiny):
    content = tiny.save(PT).read_bytes()
    for damaged in (content[: len(content) // 2], content[:-30_000] + bytes(1000) + content[-29_000:]):
        PT.write_bytes(damaged)
        with pytest.raises(LookonceError, match=r"model\.pt is cut short"):
            YOLO(PT)


def test_a_run_writes_both_formats_and_records_its_data(tiny, shapes, capsys):
    trained = tiny.train(data=shapes, epochs=1, save_period=1, verbose=False)
    assert capsys.readouterr() == ("", "")
    folder = trained.save_dir / "weights"
    assert (tiny.trainer.best, tiny.trainer.last) == (folder / "best.pt", folder / "last.pt")
    for stem in ("best", "last", "epoch1"):
        assert_whole(read_pt(folder / f"{stem}.pt"), replace(YOLO(folder / f"{stem}.safetensors").weights, origin=None))
    for name in ("results.png", "confusion_matrix.png", "val_batch0_pred.jpg", "train_batch0.jpg"):
        assert (trained.save_dir / name).is_file()

    (folder / "best.pt").rename("moved.pt")
    assert not Path(read_pt(Path("moved.pt")).data).is_absolute()
    for path in ("moved.pt", folder / "best.safetensors"):
        assert YOLO(path).val(plots=False).box.map == pytest.approx(trained.box.map, abs=0.02)
    assert main(["val", "model=moved.pt", "plots=False"]) == 0
    with pytest.raises(LookonceError, match=r"best\.pt does not exist"):
        YOLO(folder / "best.pt")
    assert YOLO(tiny.save("saved.pt")).weights.data == read_pt(Path("moved.pt")).data
    again = YOLO("moved.pt")
    again.train(cfg=trained.save_dir / "args.yaml", plots=False)
    assert again.trainer.recipe == tiny.trainer.recipe


@pytest.mark.parametrize("name", ["bccd-n", "hituav-n-obb", "trashnet-n-cls", "yolov8n-pose", "yolo26n-seg-road"])
def test_each_line_has_as_many_arguments_as_in_real_checkpoints(shared, name):
    with zipfile.ZipFile(path := shared / f"weights/{name}.pt") as file:
        content = TorchArchive(path, file).content
    files = (content.get("ema") or content["model"]).attributes["yaml"], YOLO(path).model.yaml
    real, own = ([(line[2], len(line[3])) for line in file["backbone"] + file["head"]] for file in files)
    assert own == real


def test_wordnet_ids_in_a_checkpoint_of_ultralytics_become_words():
    ids = ("n01440764", "n01484850", "n03126707", "n99999999")
    save_pt(replace(tiny_model("classify").weights, names=ids), PT)
    assert read_ultralytics_checkpoint(PT).names == ("tench", "great_white_shark", "crane_(machine)", "n99999999")
    assert read_pt(PT).names == ids  # a model that was trained here keeps its dataset's names
