"""What the table times. This file runs in either package's environment, as a worker that stays alive between rounds.

A job sets itself up and returns a step, which takes a count of images, frames or objects. `{count}` in a path stands
for it. For each count on its input, the worker prints the step's seconds and the peak memory so far.
"""

import atexit
import http.client
import json
import os
import resource
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

# As tutorials write it. The peer's model is not safe in threads, so the route runs it in the event loop.
PEER_SERVER = """
import sys, cv2, numpy, uvicorn
from fastapi import FastAPI, UploadFile
from ultralytics import YOLO
app, model = FastAPI(), YOLO(sys.argv[1], task="detect")
@app.post("/predict")
async def predict(file: UploadFile):
    image = cv2.imdecode(numpy.frombuffer(await file.read(), "uint8"), cv2.IMREAD_COLOR)
    return {"detections": model(image, verbose=False)[0].summary()}
uvicorn.run(app, port=int(sys.argv[2]), log_level="error")
"""
READINGS = {  # what a program does with a result
    "arrays": lambda result: [part.data for part in (result.boxes, result.keypoints, result.obb, result.probs) if part],
    "outlines": lambda result: result.masks and (result.masks.data, result.masks.xy),
    "json": lambda result: result.to_json(),
    "plot": lambda result: result.plot(),
}
measured_process = "self"


def load(package, model, task=None):
    return import_module(package).YOLO(model, task=task)


def command(package, arguments):
    program = Path(sys.executable).with_name("lookonce" if package == "lookonce" else "yolo")
    return lambda count: subprocess.run([program, *arguments.format(count=count).split()], check=True)


def files(package, model, source, task=None, mode="predict", reading="arrays", **options):
    run = getattr(load(package, model, task), mode)

    def step(count):
        for result in run(source.format(count=count), stream=True, verbose=False, **options):
            READINGS[reading](result)

    return step


def arrays(package, model, source, task=None, reading="arrays", **options):
    model, images = load(package, model, task), [cv2.imread(str(file)) for file in sorted(Path(source).iterdir())]

    def step(count):
        for image in islice(cycle(images), count):
            READINGS[reading](model(image, verbose=False, **options)[0])

    return step


def crowd(package, model, source, reading, task=None, **options):
    """One image, of which so many objects are kept."""
    model, image = load(package, model, task), cv2.imread(source)

    def step(count):
        [result] = model(image, conf=1e-5, max_det=count, verbose=False, **options)
        assert len(result) > count / 2  # the peer leaves out empty masks
        READINGS[reading](result)

    return step


def tiles(package, model, source):
    if package == "lookonce":
        return files(package, model, source, tile=640)
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    sahi = AutoDetectionModel.from_pretrained("ultralytics", model_path=model, confidence_threshold=0.25)
    return lambda count: [
        get_sliced_prediction(str(file), sahi, slice_height=640, slice_width=640, verbose=0)
        for file in Path(source.format(count=count)).iterdir()
    ]


def tracker(package):
    """A hundred frames of so many boxes, which walk about and cover most of the picture. Some are missed."""

    def step(count):
        random, picture = np.random.default_rng(0), np.array([3840, 2160])
        side = np.sqrt(0.6 * picture.prod() / count)
        places, speeds = random.uniform(0, picture, (count, 2)), random.normal(0, 0.04 * side, (count, 2))
        sizes, classes = side * random.uniform(0.7, 1.3, (count, 2)), random.integers(3, size=count)
        following = import_module(package).Tracker()
        for frame in range(100):
            corners = places + frame * speeds + random.normal(0, 0.02 * side, (count, 2))
            rows = np.column_stack([corners, corners + sizes, random.uniform(0.3, 0.95, count), classes])
            following.update(random.permutation(rows[random.random(count) > 0.05]))

    return step


def serve(package, model, source, clients):
    """Each client sends its next photo once it has an answer. The memory is the server's."""
    global measured_process
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    ours = ["-m", "lookonce", "serve", f"model={model}", f"port={port}"]
    server = subprocess.Popen(
        [sys.executable, *(ours if package == "lookonce" else ["-c", PEER_SERVER, model, str(port)])]
    )
    atexit.register(server.terminate)
    measured_process = server.pid
    while server.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        time.sleep(0.1)
    form = b'--b0undary\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%s\r\n--b0undary--\r\n'
    bodies = [form % file.read_bytes() for file in sorted(Path(source).iterdir())]

    def post(body):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/predict", body, {"Content-Type": "multipart/form-data; boundary=b0undary"})
        assert b"detections" in connection.getresponse().read()

    def step(count):
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(post, islice(cycle(bodies), count)))

    return step


def val(package, model, data, task=None, **options):
    def step(count):
        forget_scans(own := data.format(count=count))
        load(package, model, task).val(data=own, **options)

    return step


def scan(package, model, data):
    """The peer has no command that only checks a dataset, so its `val` is ended where its scan is over."""

    def stop(_):
        raise StopIteration

    def step(count):
        forget_scans(own := data.format(count=count))
        (loaded := load(package, model)).add_callback("on_val_start", stop)
        with suppress(StopIteration):
            loaded.val(data=own)

    return step


def forget_scans(data):
    for cache in Path(data).parent.glob("labels/*.cache"):
        cache.unlink()


def convert(package, data):
    """From COCO to YOLO. The peer's converter writes only the labels, so its images are copied as well."""

    def step(count):
        source, out = Path(data.format(count=count)), Path(f"converted-{count}-{time.time_ns()}")
        if package == "lookonce":
            import_module(package).convert(data=source, out=out)
        else:
            converter = import_module("ultralytics.data.converter")
            converter.convert_coco(str(source / "annotations"), str(out), cls91to80=False)
            shutil.copytree(source / "images", out / "images", dirs_exist_ok=True)

    return step


def train(package, model, data, **options):
    def use_every_core(_):
        import_module("torch").set_num_threads(os.cpu_count())

    def step(count):
        loaded = load(package, model)
        if package != "lookonce":  # whose default leaves one core free
            loaded.add_callback("on_train_start", use_every_core)
        loaded.train(data=data.format(count=count), batch=16, **options)

    return step


def peak_megabytes():
    own = int(Path(f"/proc/{measured_process}/status").read_text().partition("VmHWM:")[2].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024


if __name__ == "__main__":
    answers = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # what the packages print goes to the log
    name, package, arguments = json.loads(sys.argv[1])
    step = globals()[name](package, **arguments)
    for line in sys.stdin:
        started = time.perf_counter()
        if count := int(line):  # 0 only waits until the job is set up
            step(count)
        print(time.perf_counter() - started, peak_megabytes(), file=answers, flush=True)
