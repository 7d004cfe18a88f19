"""Where an image's time goes on one core, beside the matrix-product rate; and each variant's speed."""

import os
import time

import cv2
import numpy as np
from common import SHARED

from lookonce import YOLO
from lookonce.backends.openvino.library import openvino
from lookonce.engines.engine import EngineSettings, channels_first
from lookonce.engines.openvino import Requests, compile_weights
from lookonce.media.images import read_image
from lookonce.network.passes.sparse import split_sparse

PHOTO, ONE_CORE = SHARED / "coco256/images/val2017/000000000139.jpg", EngineSettings("openvino", "cpu", "auto", 1, 1)


def milliseconds(work, repeats=60):
    """The best, since anything slower was disturbed."""
    moments = [(work(), time.perf_counter())[1] for _ in range(repeats)]
    return 1000 * np.diff(moments).min()


def running(requests, values):
    def work():
        with requests.outputs(values):
            pass

    return work


weights, image = YOLO(SHARED / "weights/yolov8n.pt").weights, cv2.resize(cv2.imread(str(PHOTO)), (640, 448))
engine, side = compile_weights(weights, ONE_CORE), 1536
matrix, entry = np.random.default_rng(0).random((side, side), np.float32), openvino.opset13.parameter([side, side])
product = Requests(
    openvino.Model([openvino.opset13.matmul(entry, matrix, False, True)], [entry]), ONE_CORE, engine.precision
)
rate = side**3 / milliseconds(running(product, matrix), 20) / 1e6
dense_nodes = weights.graph.nodes_for(split_sparse(weights.graph).dense_outputs)
dense = sum(node.multiply_adds(640 * 448) for node in dense_nodes) / 1e9
network = milliseconds(running(engine._requests, channels_first(image)))
print(f"a large matrix product in {engine.precision}: {rate:.0f} billion multiply-adds a second")
print(f"the dense network: {dense:.2f} billion in {network:.1f} ms, {1000 * dense / network / rate:.0%} of that rate")
print(f"the branches at the passing points: {milliseconds(lambda: engine.run([image], 0.25)) - network:.1f} ms")
print(f"decoding the JPEG: {milliseconds(lambda: read_image(PHOTO)):.1f} ms")

for name in ("yolov5nu", "yolov8n", "yolov8n-p2", "yolov8n-p6"):
    model = YOLO(f"{name}.yaml")
    call = milliseconds(lambda model=model: model(image, imgsz=640, verbose=False))
    print(f"{name:12}{call:6.1f} ms a call on {os.cpu_count()} cores")
