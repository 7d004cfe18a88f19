"""Reading a large YOLO dataset, with no .cache file: copies of one small JPEG, with the labels of coco256."""

import io
import itertools
import os

from common import SHARED, WORK, measure, program
from PIL import Image

# Neither package has a command that only scans, so each `val` is ended where its scan is over.
STOP = (
    "import os, time\ndef stop(*_, **__): print('\\nscanned', time.perf_counter() - started, flush=True); os._exit(0)\n"
)
SCRIPTS = {
    "ultralytics": "model.add_callback('on_val_start', stop)",
    "lookonce": "import lookonce.evaluation.validator as module; module.Validator.match = stop",
}


def make_dataset(count):
    root = WORK / f"scan-{count}"
    if not (root / "data.yaml").exists():
        Image.open(SHARED / "coco256/images/val2017/000000000139.jpg").resize((96, 64)).save(
            image := io.BytesIO(), "JPEG"
        )
        labels = itertools.cycle(path.read_bytes() for path in sorted(SHARED.glob("coco256/labels/*/*.txt")))
        for kind in ("images", "labels"):
            (root / kind / "val2017").mkdir(parents=True, exist_ok=True)
        for number in range(count):
            (root / f"images/val2017/{number}.jpg").write_bytes(image.getvalue())
            (root / f"labels/val2017/{number}.txt").write_bytes(next(labels))
        (root / "data.yaml").write_text((SHARED / "coco256/data.yaml").read_text().replace("train2017", "val2017"))
    return root


def scan_seconds(package, root):
    for cache in root.glob("labels/*.cache"):
        cache.unlink()
    os.sync()
    for file in root.glob("*/val2017/*"):  # so that both packages find the files in the system's cache
        file.read_bytes()
    code = (
        f"from {package} import YOLO\n{STOP}model = YOLO({str(SHARED / 'weights/yolov8n.pt')!r})\n{SCRIPTS[package]}\n"
    )
    code += f"started = time.perf_counter()\nmodel.val(data={str(root / 'data.yaml')!r})"
    return float(measure([program(package), "-c", code]).output.rpartition("scanned")[2].split()[0])


def main():
    for count in (10_000, 100_000):
        peer, ours = (scan_seconds(package, make_dataset(count)) for package in SCRIPTS)
        print(f"{count:7,} images: peer {peer:6.1f} s  lookonce {ours:6.1f} s  ratio {ours / peer:.2f}", flush=True)


if __name__ == "__main__":
    main()
