"""Predicting a folder with each task's weights, and reading what the task adds."""

from statistics import median

from common import SHARED, run_python, writable_copy

CASES = {
    "yolov8n-seg": ("coco256/images/val2017", "result.masks is not None and (result.masks.data, result.masks.xy)"),
    "yolov8n-pose": ("coco256/images/val2017", "result.keypoints.xy, result.keypoints.conf"),
    "hituav-n-obb": ("hituav-obb/images/train", "result.obb.xyxyxyxy"),
}
PASSES = """
import time
model = YOLO({weights!r})
for _ in range(3):
    started = time.perf_counter()
    for count, result in enumerate(model.predict({folder!r}, stream=True, verbose=False), start=1):
        {reading}
    print("rate", count / (time.perf_counter() - started))
"""

for name, (folder, reading) in CASES.items():
    dataset, _, inside = folder.partition("/")
    code = PASSES.format(
        weights=str(SHARED / f"weights/{name}.pt"), folder=str(writable_copy(dataset) / inside), reading=reading
    )
    outputs = (run_python(package, code).output.splitlines() for package in ("ultralytics", "lookonce"))
    peer, ours = ([float(line.split()[1]) for line in lines if line.startswith("rate")] for lines in outputs)
    for title, part in (("first pass", slice(1)), ("later passes", slice(1, None))):
        slow, fast = median(peer[part]), median(ours[part])
        print(f"{name:14}{title:14} images per second: peer {slow:6.1f}  lookonce {fast:6.1f}  ratio {fast / slow:.2f}")
