"""The benchmarks' models and inputs, made once in the work folder. Most come in two sizes, of which one is a tenth."""

import json
import shutil
from functools import wraps
from itertools import cycle, islice

import av
import cv2
import numpy as np
import yaml
from common import SHARED, WORK, run_python, writable_copy

INPUTS = WORK / "table-inputs"
PHOTOS = SHARED / "coco256/images/train2017"  # speed was tuned on the other split
UHD = (3840, 2160)


def at_both_sizes(suffix=""):
    """Turn `write(path, count, *arguments)` into a function of the larger count that returns a path with `{count}`."""

    def decorator(write):
        @wraps(write)
        def made(count, *arguments):
            name = "-".join([write.__name__, *(str(argument).replace("/", "-") for argument in arguments)])
            for own in (count // 10, count):
                if not (path := INPUTS / f"{name}-{own}{suffix}").exists():
                    INPUTS.mkdir(parents=True, exist_ok=True)
                    shutil.rmtree(unfinished := INPUTS / f"unfinished{suffix}", ignore_errors=True)
                    write(unfinished, own, *arguments)
                    unfinished.rename(path)
            return f"{INPUTS / name}-{{count}}{suffix}"

        return made

    return decorator


def weights(name):
    """A copy of shared weights. Those that are not there are made by the peer, untrained."""
    if not (path := INPUTS / f"models/{name}.pt").exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        if (shared := SHARED / f"weights/{name}.pt").exists():
            shutil.copyfile(shared, path)
        else:
            run_python("ultralytics", f"YOLO('{name}.yaml').save({str(path)!r})")
    return str(path)


def openvino(package, name, int8=False):
    """A package's own dynamic export, which spares the peer the padding to a square."""
    folder = INPUTS / "models" / package
    if not (path := folder / f"{name}{'_int8' * int8}_openvino_model").exists():
        folder.mkdir(parents=True, exist_ok=True)
        options = {"int8": True, "data": str(writable_copy("coco256") / "data.yaml")} if int8 else {}
        own = str(shutil.copyfile(weights(name), folder / f"{name}.pt"))
        run_python(package, f"YOLO({own!r}).export(format='openvino', dynamic=True, **{options!r})")
    return str(path)


def repeated(folder, count):
    return enumerate(islice(cycle(sorted(folder.rglob("*.jpg"))), count))


def enlarged(image, size):
    """With a sensor's noise, so that a file has a camera's size."""
    noise = np.random.default_rng(0).integers(0, 10, (size[1], size[0], 1), np.uint8).repeat(3, axis=2)
    return cv2.add(cv2.resize(image, size), noise)


@at_both_sizes()
def folder(path, count, shared="coco256/images/train2017"):
    path.mkdir()
    for number, file in repeated(SHARED / shared, count):
        shutil.copyfile(file, path / f"{number}.jpg")


@at_both_sizes()
def uhd_photos(path, count):
    path.mkdir()
    for number, file in repeated(PHOTOS, count):
        cv2.imwrite(str(path / f"{number}.jpg"), enlarged(cv2.imread(str(file)), UHD), [cv2.IMWRITE_JPEG_QUALITY, 92])


@at_both_sizes(".mp4")
def video(path, count, width):
    with av.open(str(SHARED / "videos/street.mp4")) as source, av.open(str(path), "w") as target:
        stream = target.add_stream("libx264", 25, {"preset": "veryfast"})
        stream.width, stream.height = width, width * 9 // 16
        for frame in islice(source.decode(video=0), count):
            pixels = cv2.resize(frame.to_ndarray(format="bgr24"), (stream.width, stream.height))
            target.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "bgr24")))
        target.mux(stream.encode())


def crowd():
    """Sixteen photos in one image."""
    photos = [cv2.resize(cv2.imread(str(file)), (320, 240)) for _, file in repeated(PHOTOS, 16)]
    cv2.imwrite(path := str(INPUTS / "crowd.jpg"), np.vstack([np.hstack(photos[row::4]) for row in range(4)]))
    return path


@at_both_sizes()
def dataset(path, count, name, split):
    """A shared dataset's split, repeated or cut to so many images. A quarter as many are for validation in training."""
    listing = yaml.safe_load((SHARED / name / "data.yaml").read_text())
    for part, own in (("train", count), ("val", count // 4)):
        for kind in ("images", "labels"):
            (path / kind / part).mkdir(parents=True)
        for number, file in repeated(SHARED / name / "images" / split, own):
            # The comment after the image's end keeps the two splits from being copies of each other.
            (path / f"images/{part}/{number}.jpg").write_bytes(file.read_bytes() + part.encode() + b"\xff\xd9")
            labels = SHARED / name / f"labels/{split}/{file.stem}.txt"
            (path / f"labels/{part}/{number}.txt").write_bytes(labels.read_bytes() if labels.exists() else b"")
    (path / "data.yaml").write_text(yaml.safe_dump(listing | {"train": "images/train", "val": "images/val"}))


@at_both_sizes()
def thumbnails(path, count):
    """The photos at 128 × 96 px with their labels, each with noise of its own. `coco/` has the same in that format."""
    for part in ("yolo/images/val", "yolo/labels/val", "coco/images/val", "coco/annotations"):
        (path / part).mkdir(parents=True)
    names = yaml.safe_load((SHARED / "coco256/data.yaml").read_text())["names"]
    (path / "yolo/data.yaml").write_text(yaml.safe_dump({"train": "images/val", "val": "images/val", "names": names}))
    originals = []
    for file in sorted(PHOTOS.glob("*.jpg")):
        labels = SHARED / f"coco256/labels/train2017/{file.stem}.txt"
        small = cv2.resize(cv2.imread(str(file)), (128, 96), interpolation=cv2.INTER_AREA)
        originals.append((small, labels.read_text() if labels.exists() else ""))
    random, images, annotations = np.random.default_rng(0), [], []
    for number, (pixels, labels) in enumerate(islice(cycle(originals), count)):
        file = path / f"yolo/images/val/{number}.jpg"
        cv2.imwrite(str(file), cv2.add(pixels, random.integers(0, 8, pixels.shape, np.uint8)))
        (path / "coco/images/val" / file.name).hardlink_to(file)
        (path / f"yolo/labels/val/{number}.txt").write_text(labels)
        images.append({"id": number, "file_name": file.name, "width": 128, "height": 96})
        for category, x, y, width, height in (map(float, line.split()) for line in labels.splitlines()):
            box = [round(side, 2) for side in (128 * (x - width / 2), 96 * (y - height / 2), 128 * width, 96 * height)]
            annotations.append(
                {"id": len(annotations), "image_id": number, "category_id": int(category) + 1, "bbox": box}
            )
    categories = [{"id": number + 1, "name": name} for number, name in names.items()]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (path / "coco/annotations/instances_val.json").write_text(json.dumps(document))
