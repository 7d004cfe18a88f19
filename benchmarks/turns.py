"""Timing from file to boxes, for several contenders at once.

Each stays in a process of its own, and they take turns, so that a slow minute of the machine hits them all.
"""

import os
import subprocess

from common import OFFLINE, WORK, program

ROUNDS = int(os.environ.get("ROUNDS", 5))
WORKER = """
import glob, sys, time, cv2
from {package} import YOLO
model, options = YOLO({model!r}, task="detect"), dict(verbose=False, **{options!r})
arrays = [cv2.imread(file) for file in sorted(glob.glob({source!r} + "/*.jpg"))] if {single} else []
for _ in sys.stdin:
    started = time.perf_counter()
    results = (model(array, **options)[0] for array in arrays)
    results = results if arrays else model({source!r}, stream=True, **options)
    counts = [len(result.boxes.xyxy) for result in results]
    print("\\n=", 1000 * (time.perf_counter() - started) / len(counts), flush=True)
"""


def time_in_turns(contenders):
    """Each contender is a package, a model, options, a source, and whether it gets one array a call.

    Returns each one's milliseconds an image in every round, after one that warms up.
    """
    workers, times = {}, {name: [] for name in contenders}
    for name, contender in contenders.items():
        settings = dict(zip(("package", "model", "options", "source", "single"), contender, strict=True))
        command = [program(settings["package"]), "-c", WORKER.format(**settings)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        workers[name] = subprocess.Popen(command, cwd=WORK, env=os.environ | OFFLINE, **pipes)
    for _ in range(1 + ROUNDS):
        for name, worker in workers.items():
            print(file=worker.stdin, flush=True)
            times[name].append(next(float(line[2:]) for line in worker.stdout if line.startswith("= ")))
    for worker in workers.values():
        worker.communicate()
    return {name: own[1:] for name, own in times.items()}
