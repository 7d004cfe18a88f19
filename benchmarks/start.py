"""From the command line to one saved photo, with both packages' defaults."""

from statistics import median

from common import SHARED, measure, program

ARGUMENTS = [
    "predict",
    f"model={SHARED}/weights/yolov8n.pt",
    f"source={SHARED}/coco256/images/val2017/000000000139.jpg",
]

for package, command in (("ultralytics", "yolo"), ("lookonce", "lookonce")):
    runs = [measure([program(package, command), *ARGUMENTS]) for _ in range(5)]
    seconds, megabytes = median(run.seconds for run in runs), median(run.peak_megabytes for run in runs)
    print(f"{package:12}{seconds:6.2f} s{megabytes:6.0f} MB")
