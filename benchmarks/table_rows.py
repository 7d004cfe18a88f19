"""The rows of the table: a feature, an input, and the set-up of each package."""

from collections.abc import Callable
from typing import NamedTuple

import inputs
from common import SHARED, writable_copy
from inputs import PHOTOS, openvino, weights

PEER = "ultralytics"
TASKS = {"yolov8n-seg": "segment", "yolo26n-seg-road": "segment", "yolov8n-pose": "pose"}
TASKS |= {"hituav-n-obb": "obb", "trashnet-n-cls": "classify"}
THUMBNAIL_SIZE = 64


class Row(NamedTuple):
    feature: str
    given: str  # the input, after its count
    count: int
    # Makes the inputs, and returns a job with its arguments for lookonce, and then for each set-up of the peer.
    sides: Callable[[int], list[tuple[str, dict]]]
    rounds: int = 3  # at least


def both(job, name, **arguments):
    """lookonce on the weights, and the peer on its OpenVINO export of them."""
    exported = {"model": openvino(PEER, name), "task": TASKS.get(name, "detect")}
    return [(job, {"model": weights(name)} | arguments), (job, exported | arguments)]


def commands(arguments, name="yolov8n"):
    """The peer has two set-ups here, since its export runs sooner but starts later."""
    models = weights(name), weights(name), openvino(PEER, name)
    return [("command", {"arguments": f"{arguments} model={model}"}) for model in models]


def ours(arguments):
    return [("command", {"arguments": arguments})]


def on_folder(name, shared="coco256/images/train2017", **options):
    return lambda count: both("files", name, source=inputs.folder(count, shared), **options)


def on_arrays(name, shared="coco256/images/train2017", **options):
    return lambda _: both("arrays", name, source=str(SHARED / shared), **options)


def in_int8(count):
    source = inputs.folder(count, "coco256/images/train2017")
    return [("files", {"model": openvino(side, "yolov8n", True), "source": source}) for side in ("lookonce", PEER)]


def on_uhd(name, **options):
    return lambda count: both("files", name, source=inputs.uhd_photos(count), **options)


def in_tiles(count):
    models = weights("yolov8n"), openvino(PEER, "yolov8n")
    return [("tiles", {"model": model, "source": inputs.uhd_photos(count)}) for model in models]


def on_crowd(name, reading):
    return lambda _: both("crowd", name, source=inputs.crowd(), reading=reading)


def tracking(width, motion=False, **options):
    def sides(count):
        own, peer = both("files", "yolov8n", mode="track", source=inputs.video(count, width), **options)
        return [(own[0], own[1] | {"motion": motion}), (peer[0], peer[1] | {"tracker": "bytetrack.yaml"})]

    return sides


def serving(clients):
    def sides(_):
        models = weights("yolov8n"), openvino(PEER, "yolov8n")
        return [("serve", {"model": model, "source": str(PHOTOS), "clients": clients}) for model in models]

    return sides


def validating(name, dataset, split, **options):
    return lambda count: both(
        "val", name, data=f"{inputs.dataset(count, dataset, split)}/data.yaml", split="train", **options
    )


def thumbnails_val(count):
    data = f"{inputs.thumbnails(count)}/yolo/data.yaml"
    own, _, exported = commands(f"val data={data} imgsz={THUMBNAIL_SIZE} batch=16 project=runs")
    return [own, exported]


def checking(count):
    data = f"{inputs.thumbnails(count)}/yolo/data.yaml"
    return [*ours(f"check data={data}"), ("scan", {"model": weights("yolov8n"), "data": data})]


def labelling(more):
    return lambda count: ours(
        f"label model={weights('yolov8n')} source={inputs.thumbnails(count)}/yolo/images/val "
        f"imgsz={THUMBNAIL_SIZE} conf=0.25 {more}"
    )


def training(name, dataset, split, epochs=4, imgsz=160):
    def sides(count):
        data = f"{inputs.dataset(count, dataset, split)}/data.yaml"
        return 2 * [("train", {"model": weights(name), "data": data, "epochs": epochs, "imgsz": imgsz})]

    return sides


def training_a_classifier(_):
    data = str(writable_copy("trashnet-cls"))
    return 2 * [("train", {"model": weights("trashnet-n-cls"), "data": data, "epochs": 4, "imgsz": 64})]


def exporting(options):
    return lambda _: commands(f"export {options}")[:2]


DRONE, TRASH = "hituav-obb/images/train", "trashnet-cls/val/paper"
ROWS = [
    Row("`predict`, the command, saving", "photo", 1, lambda _: commands(f"predict source={min(PHOTOS.iterdir())}")),
    Row("`predict`, the command, saving", "photos", 60, lambda n: commands(f"predict source={inputs.folder(n)}"), 2),
    *(Row(f"a folder, {name}", "photos", 60, on_folder(name)) for name in ("yolov8n", "yolo11n", "yolo26n")),
    Row("a folder, yolov8n in INT8", "photos", 60, in_int8),
    Row("a folder, yolov8s", "photos", 20, on_folder("yolov8s")),
    Row("a folder, yolov5nu, untrained", "photos", 40, on_folder("yolov5nu")),
    *(Row(f"a folder, {name}, untrained", "photos", 10, on_folder(name)) for name in ("yolov8m", "yolo11m", "yolo26m")),
    Row("a folder, segment, with outlines", "photos", 40, on_folder("yolov8n-seg", reading="outlines")),
    Row("a folder, pose", "photos", 40, on_folder("yolov8n-pose")),
    Row("a folder, obb at 416 px", "photos", 100, on_folder("hituav-n-obb", DRONE, imgsz=416)),
    Row("a folder, classify at 64 px", "photos", 1000, on_folder("trashnet-n-cls", TRASH, imgsz=64)),
    *(Row(f"one array a call, {name}", "photos", 40, on_arrays(name)) for name in ("yolov8n", "yolo11n", "yolo26n")),
    Row("one array a call, yolov8n at 160 px", "photos", 300, on_arrays("yolov8n", imgsz=160)),
    Row("one array a call, yolov8m, untrained", "photos", 10, on_arrays("yolov8m")),
    Row("one array a call, segment, with outlines", "photos", 30, on_arrays("yolov8n-seg", reading="outlines")),
    Row("one array a call, YOLO26 segment", "photos", 30, on_arrays("yolo26n-seg-road", reading="outlines")),
    Row("one array a call, pose", "photos", 40, on_arrays("yolov8n-pose")),
    Row("one array a call, obb at 416 px", "photos", 100, on_arrays("hituav-n-obb", DRONE, imgsz=416)),
    Row("one array a call, classify at 64 px", "photos", 1000, on_arrays("trashnet-n-cls", TRASH, imgsz=64)),
    Row("a folder", "4K photos", 20, on_uhd("yolov8n")),
    Row("a folder, segment, drawn", "4K photos", 10, on_uhd("yolov8n-seg", reading="plot")),
    Row("`tile=640`, beside SAHI", "4K photos", 10, in_tiles, 1),
    Row("one image, to JSON", "objects", 1000, on_crowd("yolov8n", "json"), 5),
    Row("one image, drawn", "objects", 1000, on_crowd("yolov8n", "plot"), 5),
    Row("one image, segment, with outlines", "objects", 1000, on_crowd("yolov8n-seg", "outlines"), 2),
    Row("one image, segment, drawn", "objects", 1000, on_crowd("yolov8n-seg", "plot"), 1),
    Row("one image, pose, drawn", "objects", 1000, on_crowd("yolov8n-pose", "plot")),
    Row("one image, obb, drawn", "objects", 1000, on_crowd("hituav-n-obb", "plot"), 1),
    Row("`track`", "frames", 100, tracking(640)),
    Row("`track`, saving", "frames", 100, tracking(640, save=True)),
    Row("`track`, `motion=True` †", "frames", 300, tracking(640, motion=True), 1),
    Row("`track`", "4K frames", 50, tracking(3840)),
    Row("`track`, saving", "4K frames", 50, tracking(3840, save=True), 2),
    Row("`Tracker` alone, 100 frames", "objects", 1000, lambda _: [("tracker", {})]),
    Row("`serve`, one client", "photos", 40, serving(1)),
    Row("`serve`, eight clients", "photos", 80, serving(8)),
    Row("`val` and its report", "photos", 120, validating("yolov8n", "coco256", "train2017"), 2),
    Row("`val`, segment", "photos", 60, validating("yolov8n-seg", "coco80-seg", "val2017"), 2),
    Row("`val`, pose", "photos", 60, validating("yolov8n-pose", "coco101-pose", "val2017"), 2),
    Row("`val`, obb at 416 px", "photos", 140, validating("hituav-n-obb", "hituav-obb", "train", imgsz=416), 2),
    Row("`val` and its report", "thumbnails", 50_000, thumbnails_val),
    Row("`check`", "thumbnails", 50_000, checking),
    Row(
        "`convert`, COCO to YOLO",
        "thumbnails",
        50_000,
        lambda count: 2 * [("convert", {"data": f"{inputs.thumbnails(count)}/coco"})],
    ),
    Row("`label`", "thumbnails", 50_000, labelling(""), 1),
    Row("`label count=100`", "thumbnails", 50_000, labelling("count=100"), 1),
    Row("`train`, 2 epochs at 320 px †", "photos", 160, training("yolov8n", "aquarium", "train", 2, 320), 1),
    Row("`train`, yolo11n †", "photos", 160, training("yolo11n", "aquarium", "train"), 1),
    Row("`train`, yolo26n †", "photos", 160, training("yolo26n", "aquarium", "train"), 1),
    Row("`train`, segment ‡", "photos", 160, training("yolov8n-seg", "coco80-seg", "val2017"), 1),
    Row("`train`, pose ‡", "photos", 160, training("yolov8n-pose", "coco101-pose", "val2017"), 1),
    Row("`train`, obb ‡", "photos", 160, training("hituav-n-obb", "hituav-obb", "train"), 1),
    Row("`train`, classify at 64 px †", "dataset", 1, training_a_classifier, 1),
    Row("`export` to ONNX", "model", 1, exporting("format=onnx"), 2),
    Row("`export` to OpenVINO", "model", 1, exporting("format=openvino"), 2),
]
