import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from support import python, serving
from threadpoolctl import threadpool_info

from lookonce import YOLO, LookonceError
from lookonce.checkpoints.storage import save_weights
from lookonce.engines import devices
from lookonce.engines.sparse import _blas_threads

ENGINES = ["openvino", "onnxruntime", "torch"]


@pytest.fixture
def photos(shapes):
    return sorted((shapes.parent / "images/val").iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_gives_the_references_boxes(shared, engine):
    reference = json.loads((shared.parent / "reference/predictions-yolov8n.json").read_text())
    results = YOLO(shared / "weights/yolov8n.pt")(
        [shared / name for name in reference], engine=engine, precision="fp32", batch=4
    )
    for result, expected in zip(results, reference.values(), strict=True):
        rows = np.reshape(expected["boxes"], (-1, 6))
        np.testing.assert_allclose(result.boxes.xyxy, rows[:, :4], atol=0.05, rtol=0)
        np.testing.assert_allclose(result.boxes.data[:, 4:], rows[:, 4:], atol=0.001, rtol=0)


def test_large_jpeg_gives_the_same_as_its_array(tiny):
    cv2.imwrite("large.jpg", np.random.default_rng(0).integers(0, 256, (900, 1200, 3), np.uint8))
    by_path, by_array = (tiny(source)[0].boxes.data for source in ("large.jpg", cv2.imread("large.jpg")))
    assert len(by_array) > 0
    np.testing.assert_allclose(by_path, by_array, atol=1e-3)


def test_every_kind_of_source_gives_the_same(tiny, photos):
    photo, options = photos[0], {"precision": "fp32", "max_det": 10}
    expected = tiny(photo, **options)[0].boxes.data
    assert len(expected) == 10
    pixels = cv2.imread(str(photo))
    Path("list.txt").write_text(f"{photo}\n")
    with serving(photo.read_bytes()) as (address, _):
        sources = [str(photo), photo.parent, f"{photo.parent}/00[0].*", [photo], "list.txt", f"{address}/a.jpg?size=2"]
        sources += [
            pixels,
            pixels[None],
            pixels / 255,
            cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA),
            Image.open(photo),
            iter([pixels]),
        ]
        for source in sources:
            np.testing.assert_allclose(tiny(source, **options)[0].boxes.data, expected, atol=1e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_result_does_not_depend_on_the_batch(tiny, photos, engine):
    images = [cv2.imread(str(photo))[: 40 + 25 * (index % 3)] for index, photo in enumerate(photos)]
    options = {"engine": engine, "precision": "fp32", "max_det": 5}
    for image, result in zip(images, tiny(images, batch=4, **options), strict=True):
        np.testing.assert_allclose(result.boxes.data, tiny(image, **options)[0].boxes.data, atol=1e-3)


def test_stream_holds_few_images_and_copies_a_reused_buffer(tiny):
    made = []

    def frames():
        buffer = np.zeros((96, 96, 3), np.uint8)
        for number in range(200):
            made.append(number)
            buffer[:] = number
            yield buffer

    stream = tiny(frames(), stream=True, threads=2, save=True)
    assert [next(stream).orig_img[0, 0, 0] for _ in range(3)] == [0, 1, 2]
    assert len(made) <= 10
    del stream
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("lookonce")]


@pytest.mark.parametrize("engine", ENGINES)
def test_one_model_serves_several_threads(tiny, photos, engine):
    def predict(photo):
        return tiny(photo, engine=engine, verbose=False)[0].boxes.data

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(predict, photos * 4))
    np.testing.assert_equal(found, list(map(predict, photos)) * 4)


def test_a_thread_predicts_and_saves_after_the_main_thread_has_ended(tiny_weights):
    video = cv2.VideoWriter("clip.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (96, 64))
    for level in range(5):
        video.write(np.full((64, 96, 3), level, np.uint8))
    video.release()
    code = """
import sys, threading
from lookonce import YOLO
def predict():
    threading.main_thread().join()
    print(len(YOLO(sys.argv[1])("clip.mp4", threads=2, save=True, verbose=False)))
threading.Thread(target=predict).start()
"""
    finished = python(code, tiny_weights)
    assert (finished.returncode, finished.stdout) == (0, "5\n"), finished.stderr
    assert cv2.VideoCapture("runs/detect/predict/clip.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 5


@pytest.mark.parametrize("engine", ENGINES)
def test_one_thread_means_one(engine):
    code = """
import sys, time, numpy
from lookonce import YOLO
model, images = YOLO("yolov8n.yaml"), [numpy.zeros((700, 900, 3), "uint8")] * 4
model(images, engine=sys.argv[1], threads=1, verbose=False)
wall, busy = time.perf_counter(), time.process_time()
model(images, engine=sys.argv[1], threads=1, verbose=False)
print((time.process_time() - busy) / (time.perf_counter() - wall))
"""
    assert float(python(code, engine).stdout) < 1.1  # cores in use; load on the machine can only lower it


@pytest.mark.parametrize("engine", ENGINES[:2])
@pytest.mark.linux
def test_forked_child_predicts(tiny_weights, photos, engine):
    code = """
import gc, multiprocessing, sys
from lookonce import YOLO
weights, photo, engine = sys.argv[1:]
def count(model, images): return len(model([photo] * images, engine=engine, verbose=False)[0])
def in_child(images):
    global kept
    inherited, kept = count(kept, images), YOLO(weights)
    return inherited, count(kept, images), gc.collect() * 0
kept = YOLO(weights)
expected = count(kept, 1), count(YOLO(weights), 2), count(YOLO(weights), 1) * gc.collect() * 0
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(in_child, [1, 2, 1, 2]).get(30) == [expected] * 4)
"""
    finished = python(code, tiny_weights, photos[0], engine)
    assert finished.stdout.strip() == "True", finished.stderr


def test_options_select_objects(tiny, photos):
    def boxes(**options):
        return tiny(photos[0], **{"max_det": 1000} | options)[0].boxes

    everything = boxes()
    common, middle = int(np.bincount(everything.cls.int()).argmax()), float(np.median(everything.conf))
    np.testing.assert_allclose(boxes(conf=middle).data, everything.data[everything.conf > middle], atol=1e-4)
    np.testing.assert_array_equal(boxes(classes=common).data, everything.data[everything.cls == common])
    assert len(boxes(iou=0.1, agnostic_nms=True)) < len(boxes(iou=0.1)) < len(everything)
    assert len(boxes(imgsz=(32, 64))) <= 4 * 4 + 2 * 2


def test_unreadable_image_is_skipped_in_a_folder_but_not_in_a_list(tiny, photos, capsys):
    shutil.copytree(photos[0].parent, "photos")
    Path("photos/003.jpg").write_bytes(photos[3].read_bytes()[:900])
    assert len(tiny("photos")) == len(photos) - 1
    assert "003.jpg: the image cannot be read" in capsys.readouterr().err
    with pytest.raises(LookonceError, match=r"003\.jpg"):
        tiny(["photos/002.jpg", "photos/003.jpg"])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (None, {}, "needs a source"),
        (np.zeros((3, 64, 64)), {}, "height × width × 3"),
        ("*.jpg", {}, "No image or video matches"),
        ("clip.mp4", {}, "does not exist"),
        ("photo", {"conf": 25}, "conf=25 is out of range"),
        ("photo", {"classes": [4]}, "classes are 0 to 3"),
        ("photo", {"visualize": True}, "lacks the ultralytics option 'visualize'"),
        ("photo", {"device": 7}, "no cuda:7"),
        ("photo", {"half": True, "precision": "fp32"}, "contradicts"),
        ("photo", {"engine": "onnxruntime", "precision": "bf16"}, "fp32 only"),
    ],
)
def test_wrong_calls(tiny, photos, source, options, message):
    with pytest.raises(LookonceError, match=message):
        tiny(photos[0] if isinstance(source, str) and source == "photo" else source, **options)


def test_ultralytics_options_that_change_nothing_are_accepted(tiny, photos):
    harmless = {"augment": False, "retina_masks": True, "embed": None, "workers": 8, "epochs": 3, "device": "cpu"}
    np.testing.assert_array_equal(tiny(photos[0], **harmless)[0].boxes.data, tiny(photos[0])[0].boxes.data)


def test_any_thread_limits_blas_and_gives_it_back():
    setting = _blas_threads()

    def counts():
        return {library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]}

    def limited():
        with setting.borrowed(None):
            return counts()

    before = counts()
    with ThreadPoolExecutor(1) as pool:
        assert [limited(), pool.submit(limited).result(), counts()] == [{1}, {1}, before]


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime", "torch"])
def test_outputs_that_are_not_finite_never_pass_for_an_empty_image(tiny, engine):
    huge = {name: tensor * 1e18 for name, tensor in tiny.weights.tensors.items() if name.endswith("conv.weight")}
    save_weights(replace(tiny.weights, tensors=tiny.weights.tensors | huge), Path("huge.safetensors"))
    with pytest.raises(LookonceError, match="not finite"):
        YOLO("huge.safetensors")(np.full((64, 64, 3), 99, np.uint8), engine=engine, device="cpu")


def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu(monkeypatch, capsys):
    def too_old(*arguments, **options):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please update it.")

    monkeypatch.setattr(devices, "_has_gpu_and_torch_for_it", lambda: True)
    monkeypatch.setattr("torch.ones", too_old)
    assert not devices.cuda_is_usable.__wrapped__()
    [line] = capsys.readouterr().err.splitlines()
    assert "Running on the CPU" in line and "too old" in line
