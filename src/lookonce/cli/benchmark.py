"""The benchmark command. Each engine and precision runs in a fresh process, so that its memory is its own."""

import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookonce.checkpoints.exported import Exported, Model
from lookonce.checkpoints.loading import load_model
from lookonce.engines.devices import parse_devices
from lookonce.engines.selection import Engines
from lookonce.evaluation.preparation import fitness_of, validator_for
from lookonce.export.comparison import drawn_image
from lookonce.export.exporting import export
from lookonce.media.output import write_image
from lookonce.model import YOLO
from lookonce.options.export import BenchmarkOptions, ExportOptions
from lookonce.options.modes import ValOptions
from lookonce.support.console import format_table, progress

_IMAGES, _CALLS = 64, 60
_BEARABLE_LOSS = 0.01


class _Way(NamedTuple):
    label: tuple[str, str]  # engine and precision
    path: Path
    options: dict[str, Any]


class _Figures(NamedTuple):
    median: float  # milliseconds
    slow: float
    rate: float
    megabytes: float
    score: float | None


def benchmark(model: YOLO, options: BenchmarkOptions) -> None:
    held = load_model(model.ckpt_path)[0]
    common = {"imgsz": options.imgsz, "threads": options.threads, "verbose": False}
    data = {"data": options.data, "backgrounds": options.backgrounds}
    with tempfile.TemporaryDirectory() as scratch:
        ways = list(_ways(held, model.ckpt_path, options.device))
        if options.data:
            files = [sample.path for sample in validator_for(held, ValOptions.parse(data))[0].samples]
            if not isinstance(held, Exported) and any(way.label[0] == "openvino" for way in ways):
                int8 = ExportOptions.parse(common | data | {"format": "openvino", "int8": True})
                ways.append(_Way(("openvino", "int8"), export(held, Path(scratch, "model"), int8), {}))
        else:
            files = [f"{scratch}/drawn.jpg"]
            write_image(Path(files[0]), drawn_image((480, 640)))
        figures = []
        with progress("Measuring", len(ways), visible=options.verbose) as update:
            for way in ways:
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    timed = list(islice(cycle(files), _IMAGES))
                    figures.append(process.submit(_measure, way.path, way.options | common, timed, data).result())
                update(len(figures))

    rows = [
        (
            *way.label,
            *(f"{x:.1f}" for x in row[:3]),
            f"{row.megabytes:.0f}",
            f"{100 * row.score:.1f}" if row.score is not None else "",
        )
        for way, row in zip(ways, figures, strict=True)
    ]
    title = "" if not options.data else "top-1" if model.task == "classify" else "mAP"
    print(format_table(("engine", "precision", "median ms", "95% ms", "images/s", "peak MB", title), rows, left=2))
    print("The times are of one array a call, and images/s is of a list of files.")
    print(_advice(ways, figures, model.ckpt_path, options.data))


def _ways(model: Model, path: Path, device: str | None) -> Iterator[_Way]:
    if isinstance(model, Exported):
        yield _Way((model.format, "as exported"), path, {"device": device})
        return
    for name in parse_devices(device) if device else dict.fromkeys(["cpu", *parse_devices(None)]):
        precisions = {"torch": ["fp32"] if name == "cpu" else ["fp32", "fp16"]}
        if name == "cpu" and find_spec("openvino"):
            from lookonce.engines.openvino import offered_precisions

            offered = offered_precisions()
            precisions = {"openvino": offered, "onnxruntime": ["fp32"], "torch": [x for x in offered if x != "fp16"]}
        elif name == "cpu":
            precisions["onnxruntime"] = ["fp32"]
        for engine in filter(find_spec, precisions):
            for precision in precisions[engine]:
                label = engine if name == "cpu" else f"{engine} on {name}"
                yield _Way((label, precision), path, {"engine": engine, "precision": precision, "device": name})


def _measure(path: Path, options: dict[str, Any], files: list[str], data: dict[str, Any]) -> _Figures:
    model, seconds, rates = YOLO(path), [], []
    arrays = [result.orig_img for result in model(files[:4], **options)]
    for pixels in islice(cycle(arrays), 2 * len(arrays) + _CALLS):
        started = time.perf_counter()
        model(pixels, **options)
        seconds.append(time.perf_counter() - started)
    for _ in range(2):  # the first pass compiles
        started = time.perf_counter()
        rates.append(sum(1 for _ in model(files, stream=True, **options)) / (time.perf_counter() - started))
    (median, slow), megabytes = 1000 * np.percentile(seconds[-_CALLS:], [50, 95]), _peak_megabytes()
    score = fitness_of(Engines(load_model(path)[0]), ValOptions.parse(options | data)) if data["data"] else None
    return _Figures(median, slow, rates[-1], megabytes, score)


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # its `ru_maxrss` counts the parent's memory too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    if sys.platform == "win32":
        return np.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _advice(ways: list[_Way], figures: list[_Figures], path: Path, data: str | None) -> str:
    best = max(row.score or 0 for row in figures)
    bearable = [pair for pair in zip(ways, figures, strict=True) if (pair[1].score or 0) >= best - _BEARABLE_LOSS]
    way, _ = max(bearable, key=lambda pair: pair[1].rate)
    how = " ".join(f"{key}={value}" for key, value in way.options.items() if value) or "the model as it is"
    if way.label[1] == "int8":
        command = ["lookonce", "export", f"model={path}", "format=openvino", "int8=True", f"data={data}"]
        how = f"what this writes: {shlex.join(command)}"
    return f"Recommended, as the fastest{' within one point of the best score' * bool(data)}: use {how}"
