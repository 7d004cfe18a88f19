import io
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from served import served
from support import TINY_HEADS, tiny_model, with_random_statistics

from lookonce import YOLO
from lookonce.checkpoints.storage import save_weights

DEEPSTACK = "/v1/vision/detection"


def encoded(seed=0, shape=(80, 120), suffix=".jpg"):
    return cv2.imencode(suffix, np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8))[1].tobytes()


IMAGE = encoded()


def leaves(value):
    """The keys and values of nested lists and dicts, in order."""
    if isinstance(value, dict | list):
        return [leaf for part in (value.items() if isinstance(value, dict) else value) for leaf in leaves(part)]
    return [value[0], *leaves(value[1])] if isinstance(value, tuple) else [value]


def assert_same(answer, result):
    assert answer.status_code == 200, answer.text
    assert leaves(answer.json()["detections"]) == pytest.approx(leaves(result.summary()), abs=1e-3)


@pytest.fixture(scope="module")
def client(tiny_weights):
    with served(tiny_weights, "max_det=5", "precision=fp32", "max_megabytes=0.5", "max_megapixels=1") as client:
        yield client


@pytest.fixture
def predict(tiny):
    return lambda image, **options: tiny(image, max_det=5, precision="fp32", **options)[0]


@pytest.mark.parametrize("task", TINY_HEADS)
def test_answers_are_those_of_predict(task):
    save_weights(replace(with_random_statistics(tiny_model(task).weights), image_size=96), Path("m.safetensors"))
    [result] = YOLO("m.safetensors")(IMAGE, max_det=4, precision="fp32")
    with served("m.safetensors", "max_det=4", "precision=fp32") as client:
        answer = client.post("/predict", files={"file": IMAGE})
        assert_same(answer, result)
        assert len(answer.json()["detections"]) >= 4 and answer.json()["image"] == {"width": 120, "height": 80}
        assert list(answer.json()["speed"]) == ["queue", "decode", "preprocess", "inference", "postprocess"]
        drawn = client.post("/predict?format=png", content=IMAGE).content
        assert (cv2.imdecode(np.frombuffer(drawn, np.uint8), 1) != result.plot()).mean() < 0.001
        assert client.post(DEEPSTACK, files={"image": IMAGE}).json()["success"] == (task != "classify")
    assert {path.name for path in Path().iterdir()} == {"m.safetensors", f"tiny-{task}.yaml"}


def test_an_export_is_served_with_the_options_of_predict(tiny):
    path, options = tiny.export("openvino", dynamic=True), {"blur": "circle", "roi": "0,0,0.5,1", "max_det": 9}
    with served(path, *(f"{name}={value}" for name, value in options.items())) as client:
        assert_same(client.post("/predict", content=IMAGE), YOLO(path)(IMAGE, **options)[0])


@pytest.mark.parametrize(
    "query", [{"conf": 0.3}, {"iou": 0.1}, {"imgsz": 160}, {"classes": "star,1"}, {"classes": [2, 3]}]
)
def test_the_query_sets_options_for_one_request(client, predict, query):
    assert_same(client.post("/predict", params=query, content=IMAGE), predict(IMAGE, **query))
    assert_same(client.post("/predict", content=IMAGE), predict(IMAGE))


def test_a_turned_photo_has_its_upright_size(client):
    (exif := Image.Exif())[274] = 6
    Image.new("RGB", (60, 40)).save(file := io.BytesIO(), "JPEG", exif=exif)
    assert client.post("/predict", content=file.getvalue()).json()["image"] == {"width": 40, "height": 60}


def test_clients_side_by_side_get_their_own_results(client, predict):
    images = [encoded(seed, (40 + seed, 120)) for seed in range(40)]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda image: client.post("/predict", files={"file": image}), images))
    for answer, image in zip(answers, images, strict=True):
        assert_same(answer, predict(image))


@pytest.mark.parametrize("route", [DEEPSTACK, "/v1/vision/custom/mine"])
def test_deepstack_as_frigate_and_home_assistant_ask(client, predict, route):
    found = predict(IMAGE).boxes
    answer = client.post(route, data={"api_key": ""}, files={"image": ("image", IMAGE)}).json()
    assert answer["success"] is True
    boxes = [[entry[side] for side in ("x_min", "y_min", "x_max", "y_max")] for entry in answer["predictions"]]
    assert all(type(value) is int for box in boxes for value in box)
    np.testing.assert_allclose(boxes, found.xyxy, atol=0.501)
    scores = [entry["confidence"] for entry in answer["predictions"]]
    assert scores == sorted(scores, reverse=True) == pytest.approx(found.conf.tolist(), abs=1e-4)
    assert client.post(route, data={"min_confidence": "0.99"}, files={"image": IMAGE}).json()["predictions"] == []
    assert client.post(route, files={"image": b"junk"}).json()["success"] is False
    assert client.post("/v1/vision/custom/list").json() == {"success": True, "models": ["tiny"]}


def png_that_claims(side):
    image = encoded(suffix=".png")
    header = b"IHDR" + struct.pack(">II", side, side) + image[24:29]
    return image[:12] + header + struct.pack(">I", zlib.crc32(header)) + image[33:]


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"content": b"junk"}, 400, "not an image"),
        ({"content": IMAGE[:900]}, 400, "truncated"),
        ({"content": b""}, 400, "no image"),
        ({"files": {"photo": IMAGE}}, 400, "field 'file'"),
        ({"files": [("file", IMAGE)] * 2}, 400, "2 images"),
        ({"files": {"file": (None, "/etc/hostname")}}, 400, "no image"),
        ({"content": b"http://127.0.0.1:9/a.jpg"}, 400, "not an image"),
        ({"content": b"junk", "headers": {"content-type": "multipart/form-data; boundary=a"}}, 400, "form"),
        ({"content": b"junk", "headers": {"content-type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": {"file": IMAGE}, "data": {"conf": "0.5"}}, 400, "in the query"),
        ({"content": IMAGE, "params": {"conf": 2}}, 400, "out of range"),
        ({"content": IMAGE, "params": {"conf": "nan"}}, 400, "not valid"),
        ({"content": IMAGE, "params": {"classes": "cirle"}}, 400, "circle"),
        ({"content": IMAGE, "params": {"imgsz": 9000}}, 400, "1280"),
        ({"content": IMAGE, "params": {"imgsz": ""}}, 400, "imgsz"),
        ({"content": IMAGE, "params": {"mask": "zones.yaml"}}, 400, "mask"),
        ({"content": encoded(shape=(1, 70_000), suffix=".png"), "params": {"format": "jpeg"}}, 400, "too long"),
        ({"content": bytes(500_001)}, 413, "0.5 MB"),
        ({"content": iter([bytes(300_000)] * 2)}, 413, "0.5 MB"),
        ({"content": png_that_claims(2000)}, 413, "1,000,000 pixels"),
        ({"content": png_that_claims(90_000)}, 413, "1,000,000 pixels"),
        ({"content": IMAGE, "headers": {"host": "example.com"}}, 403, "key="),
    ],
)
def test_a_bad_request_gets_its_cause(client, request_, status, message):
    answer = client.post("/predict", **request_)
    assert (answer.status_code, message in answer.json()["error"]) == (status, True), answer.text
    assert client.get("/health").json() == {"status": "ready"}


def test_the_description_and_the_metrics(client):
    client.post("/predict", content=IMAGE)
    assert "Not Found" in client.get("/anything").json()["error"]
    paths = client.get("/openapi.json").json()["paths"]
    assert set(paths) == {"/predict", DEEPSTACK, "/health", "/metrics"}
    assert {entry["name"] for entry in paths["/predict"]["post"]["parameters"]} >= {"conf", "iou", "imgsz", "classes"}
    metrics = client.get("/metrics").text
    assert 'lookonce_requests_total{route="/predict",status="200"}' in metrics
    assert 'route="other",status="404"' in metrics and "anything" not in metrics
    assert "lookonce_accepted_requests 0.0" in metrics
