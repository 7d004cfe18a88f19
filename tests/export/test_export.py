import ast
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from exports import IMAGE, assert_alike, saved
from support import TINY_HEADS, python, tiny_model

from lookonce import YOLO, LookonceError
from lookonce.cli.main import main
from lookonce.engines.engine import EngineSettings
from lookonce.engines.onnxruntime import open_session
from lookonce.engines.torch.cuda import CudaEngine
from lookonce.export.formats import onnx as onnx_format
from lookonce.geometry.candidates import Selection
from lookonce.geometry.letterbox import Letterbox
from lookonce.support import threads
from lookonce.tasks import task_named

FINDERS = ["detect", "segment", "pose", "obb"]
REAL = {"detect": "yolov8n", "segment": "yolov8n-seg", "pose": "yolov8n-pose", "obb": "hituav-n-obb"}


@pytest.mark.parametrize("task", TINY_HEADS)
@pytest.mark.parametrize("kind", ["onnx", "openvino", "torchscript", "ncnn"])
def test_every_format_predicts_and_validates_as_its_source(task, kind, task_data):
    model = saved(task)
    exported, options = YOLO(model.export(kind)), {"precision": "fp32", "rect": False, "max_det": 5}
    assert (exported.task, exported.names) == (task, model.names)
    assert_alike(exported(IMAGE, **options)[0], model(IMAGE, **options)[0])
    ours, theirs = (side.val(data=task_data[task], plots=False, **options).fitness for side in (model, exported))
    assert theirs == pytest.approx(ours, abs=0.003)
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("segment", {"dynamic": True, "opset": 11}),
        ("pose", {"dynamic": True, "opset": 19}),
        ("obb", {"batch": 2}),
        ("pose", {"format": "torchscript", "dynamic": True}),
        ("segment", {"format": "openvino", "batch": 2, "imgsz": (64, 96), "nms": True}),
    ],
)
def test_shapes_and_batches(task, options):
    model, images = saved(task), [IMAGE, IMAGE[:, :60], IMAGE[:40]]
    exported, common = YOLO(model.export(**options)), {"precision": "fp32", "max_det": 5}
    common |= {"imgsz": 128} if task != "obb" else {"rect": False}
    for found, expected in zip(exported(images, **common), model(images, **common), strict=True):
        assert_alike(found, expected)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("detect", {"format": "ncnn"}),
        ("detect", {"format": "ncnn", "nms": False}),
        ("segment", {"format": "torchscript", "nms": False, "dynamic": True}),
        ("pose", {"format": "openvino", "nms": False}),
        ("segment", {"format": "openvino", "batch": 2}),
        ("pose", {"dynamic": True, "opset": 11}),
        ("detect", {"nms": True}),
        ("detect", {"nms": False, "agnostic_nms": True}),
        *((task, {"nms": False, "batch": 2}) for task in FINDERS),
    ],
)
def test_attention_and_one_to_one_branches_export(task, options):
    model = saved(task, like_yolo26=True)
    exported, common = YOLO(model.export(**options)), {"precision": "fp32", "rect": False, "max_det": 5}
    common["agnostic_nms"] = options.get("agnostic_nms")
    assert_alike(exported(IMAGE, **common)[0], model(IMAGE, nms=options.get("nms"), **common)[0])


def test_an_end_to_end_export_has_the_layout_of_ultralytics():
    stored = onnx.load(saved("pose", like_yolo26=True).export(nms=False, max_det=200))
    assert [size.dim_value for size in stored.graph.output[0].type.tensor_type.shape.dim] == [1, 200, 6 + 9]
    assert {entry.key: entry.value for entry in stored.metadata_props}["end2end"] == "True"
    assert "NonMaxSuppression" not in {node.op_type for node in stored.graph.node}


@pytest.mark.parametrize("kind", ["onnx", "openvino", "torchscript", "ncnn"])
def test_half_is_smaller_and_close(kind):
    model, sizes = saved("classify"), []
    for half in (False, True):
        path = Path(model.export(kind, half=half))
        sizes.append(sum(file.stat().st_size for file in [path, *path.glob("*")]))
    assert sizes[1] < 0.85 * sizes[0]
    assert_alike(YOLO(path)(IMAGE, precision="fp32")[0], model(IMAGE, precision="fp32")[0])


@pytest.mark.parametrize("task", FINDERS)
@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_nms_in_the_graph_keeps_what_predict_keeps(shared, task, engine):
    model = YOLO(YOLO(shared / f"weights/{REAL[task]}.pt").save("m"))
    folder = shared / ("hituav-obb/images/val" if task == "obb" else "coco256/images/val2017")
    images = [*map(str, sorted(folder.glob("*.jpg"))[:5]), np.zeros((64, 64, 3), np.uint8)]
    exported = YOLO(model.export(nms=True, batch=2, imgsz=320, iou=0.5, conf=0.1, max_det=20))
    expected = model(images, imgsz=320, rect=False, iou=0.5, conf=0.1, max_det=20, precision="fp32")
    found = exported(images, conf=0, iou=1, engine=engine, precision="fp32")
    assert list(map(len, found)) == list(map(len, expected))
    assert sum(map(len, found)) > 2
    for pair in zip(found, expected, strict=True):
        if len(pair[0]):
            assert_alike(*pair, tolerance=0.1)


@pytest.mark.parametrize("task", FINDERS)
def test_no_constant_is_sliced_since_opencv_before_4_10_cannot(task):
    graph = onnx.load(YOLO(tiny_model(task).save("m")).export(imgsz=64)).graph
    sliced = {node.input[0] for node in graph.node if node.op_type == "Slice"}
    assert sliced and not sliced & {constant.name for constant in graph.initializer}


@pytest.mark.parametrize("name", ["yolov8n", "yolo26n"])
def test_other_programs_get_our_boxes(shared, name):
    model = YOLO(YOLO(shared / f"weights/{name}.pt").save("m"))
    path = model.export()
    image = cv2.resize(cv2.imread(str(shared / "coco256/images/val2017/000000000139.jpg")), (640, 640))
    blob, network = cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True), cv2.dnn.readNetFromONNX(path)
    network.setInput(blob)
    session = open_session(path, EngineSettings("onnxruntime", "cpu", "fp32", 2, 1))
    expected = model(image, precision="fp32")[0].boxes
    for output in (network.forward(), session.run(["output0"], {"images": blob})[0]):
        assert output.shape == (1, 84, 8400)
        rows = output[0].T[output[0, 4:].max(axis=0) > 0.25]
        corners = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]).clip(0, 640)
        assert np.abs(expected.xyxy.numpy()[:, None] - corners).max(axis=2).min(axis=1).max() < 0.05
    onnx.checker.check_model(path, full_check=True)
    stated = {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    assert (stated["task"], stated["stride"], stated["imgsz"]) == ("detect", "32", "[640, 640]")
    assert ast.literal_eval(stated["names"])[0] == "person"
    assert "AGPL" in stated["license"]


@pytest.mark.parametrize("task", TINY_HEADS)
def test_int8_for_every_task(task, task_data, capsys):
    model = saved(task)
    for kind, verbose in (("onnx", False), ("openvino", True)):
        path = model.export(kind, quantize=8, data=task_data[task], verbose=verbose)
        assert "int8" in path
        assert len(YOLO(path)(IMAGE, verbose=False)[0])
    assert "On this CPU, INT8 is" in capsys.readouterr().out
    assert 'element_type="i8"' in Path(path, "m.xml").read_text()


def test_int8_is_kept_where_the_data_cannot_score_it(shapes, capsys):
    model = tiny_model("detect")
    assert Path(model.export("openvino", int8=True, data=shapes, imgsz=64)).exists()
    printed = capsys.readouterr()
    assert "not to score" in printed.err
    assert [line.split()[:2] for line in printed.out.splitlines() if line.startswith("INT8")] == [["INT8", "-"]]


def test_int8_keeps_a_real_models_score(shared):
    model, data = YOLO(YOLO(shared / "weights/bccd-n.pt").save("m")), shared / "bccd"
    exported = YOLO(model.export("openvino", int8=True, data=data, fraction=0.2, verbose=False))
    before, after = (side.val(data=data, plots=False).box.map for side in (model, exported))
    assert after > before - 0.015


def test_a_wrong_export_is_not_kept_and_the_earlier_one_stays(monkeypatch):
    model = saved("detect")
    before, write = Path(model.export()).read_bytes(), onnx_format.onnx_model
    other = tiny_model("detect").weights
    monkeypatch.setattr(onnx_format, "onnx_model", lambda job, **rest: write(replace(job, weights=other), **rest))
    with pytest.raises(LookonceError, match=r"not kept.*differ from the source"):
        model.export()
    assert Path("m.onnx").read_bytes() == before


def test_refusals_name_their_cause():
    model = saved("detect")
    for options, message in [
        ({"format": "engine"}, "devices.md"),
        ({"int8": True}, "data="),
        ({"format": "ncnn", "nms": True}, "has no nms"),
        ({"quantize": 4}, "8, 16 or 32"),
    ]:
        with pytest.raises(LookonceError, match=message):
            model.export(**options)
    exported = YOLO(model.export())
    with pytest.raises(LookonceError, match="exported for imgsz=96,96 only"):
        exported(IMAGE, imgsz=128)
    with pytest.raises(LookonceError, match="is an export"):
        exported.train(data="data.yaml")

    graph = onnx.load("m.onnx")
    stated = {entry.key: entry.value for entry in graph.metadata_props}
    for change, message in [
        ({"names": "{0: 'one'}"}, "does not fit detect with 1 classes"),
        ({"names": "open('ran', 'w')"}, "damaged"),
    ]:
        onnx.helper.set_model_props(graph, stated | change)
        onnx.save(graph, "other.onnx")
        with pytest.raises(LookonceError, match=rf"other\.onnx.*{message}"):
            YOLO("other.onnx")(IMAGE)
    assert not Path("ran").exists()
    Path("other.onnx").write_bytes(Path("m.onnx").read_bytes()[:999])
    with pytest.raises(LookonceError, match=r"other\.onnx is cut short"):
        YOLO("other.onnx")


def test_exporting_needs_no_torch(task_data):
    saved("detect")
    code = """
import sys
from lookonce import YOLO
for options in ({"nms": True}, {"format": "openvino", "int8": True, "data": sys.argv[1]}):
    YOLO(YOLO("m.safetensors").export(**options)).val(data=sys.argv[1])
print({"torch", "openvino_telemetry"} & sys.modules.keys())
"""
    assert python(code, task_data["detect"]).stdout.splitlines()[-1] == "set()"


@pytest.mark.slow
def test_benchmark_lists_the_ways_and_recommends_one(task_data, capsys):
    saved("detect")
    assert main(["benchmark", "model=m.safetensors", f"data={task_data['detect']}"]) == 0
    title, *rows, _, advice = capsys.readouterr().out.splitlines()
    assert title.split()[-3:] == ["peak", "MB", "mAP"]
    assert {("openvino", "fp32"), ("openvino", "int8"), ("torch", "fp32")} < {tuple(row.split()[:2]) for row in rows}
    assert all(float(row.split()[2]) <= float(row.split()[3]) for row in rows)
    assert advice.startswith("Recommended")


@pytest.mark.parametrize("task", FINDERS)
def test_the_gpus_letterbox_is_the_cpus(task):
    """The same code, on the CPU."""
    engine = CudaEngine(saved(task).weights, EngineSettings("torch", "cpu", "fp32", 2, 1))
    letterbox, selection = Letterbox.fit((80, 120), (96, 96), 16), Selection(0.3, 0.5, 50, (0, 1, 3))
    candidates = engine.letterbox_and_run([IMAGE], [letterbox], 0.3) + engine.run([letterbox.apply(IMAGE)], 0.3)
    found, expected = (task_named(task).decode(side, selection, letterbox) for side in candidates)
    assert len(found) > 3
    np.testing.assert_array_equal(found.classes, expected.classes)
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
    engine.precision = "fp16"
    assert np.abs(engine._letterboxed(IMAGE, letterbox).numpy() - letterbox.apply(IMAGE).astype(int)).max() <= 1


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, None),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota_is_read(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads._quota(tmp_path) == cores


def test_an_export_that_expects_a_shape_finds_the_same_at_that_shape_and_at_others():
    folder = Path(saved("detect").export("openvino"))
    images, options = [IMAGE, IMAGE.transpose(1, 0, 2)], {"conf": 0, "max_det": 5, "precision": "fp32"}
    expected = YOLO(folder)(images, **options)
    metadata = folder / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("usual_shapes: []", "usual_shapes: [[64, 96]]"))
    model = YOLO(folder)
    for result, other in zip(model(images, **options), expected, strict=True):
        np.testing.assert_allclose(result.boxes.data, other.boxes.data, atol=1e-3)
    [engine] = model._engines._compiled.values()
    assert engine._compiled.keys() == {(64, 96), None}
