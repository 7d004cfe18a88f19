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

_IMAGES = 64  # in the list that measures throughput
_CALLS = 60  # that measure latency
_ACCEPTABLE_LOSS = 0.01  # of the score, for the recommendation


class _Setup(NamedTuple):
    """One way to run the model: a file, with the options to pass to `predict`."""

    engine: str
    precision: str
    path: Path
    options: dict[str, Any]


class _Measurement(NamedTuple):
    median: float  # milliseconds
    percentile_95: float
    images_per_second: float
    megabytes: float
    score: float | None


def benchmark(model: YOLO, options: BenchmarkOptions) -> None:
    """Measure each engine and precision, and print a table and a recommendation."""
    loaded = load_model(model.ckpt_path)[0]
    common = {"imgsz": options.imgsz, "threads": options.threads, "verbose": False}
    data = {"data": options.data, "backgrounds": options.backgrounds}
    with tempfile.TemporaryDirectory() as scratch:
        setups = list(_setups(loaded, model.ckpt_path, options.device))
        if options.data:
            files = [sample.path for sample in validator_for(loaded, ValOptions.parse(data))[0].samples]
            if not isinstance(loaded, Exported) and any(setup.engine == "openvino" for setup in setups):
                int8 = ExportOptions.parse(common | data | {"format": "openvino", "int8": True})
                setups.append(_Setup("openvino", "int8", export(loaded, Path(scratch, "model"), int8), {}))
        else:
            files = [f"{scratch}/drawn.jpg"]
            write_image(Path(files[0]), drawn_image((480, 640)))
        measurements = []
        with progress("Measuring", len(setups), visible=options.verbose) as update:
            for setup in setups:
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    timed = list(islice(cycle(files), _IMAGES))
                    measurements.append(
                        process.submit(_measure, setup.path, setup.options | common, timed, data).result()
                    )
                update(len(measurements))

    rows = [_table_row(setup, measured) for setup, measured in zip(setups, measurements, strict=True)]
    score_name = "top-1" if model.task == "classify" else "mAP"
    title = score_name if options.data else ""
    print(format_table(("engine", "precision", "median ms", "95% ms", "images/s", "peak MB", title), rows, left=2))
    print("The times are of one array a call, and images/s is of a list of files.")
    print(_advice(setups, measurements, model.ckpt_path, options.data))


def _table_row(setup: _Setup, measured: _Measurement) -> list[str]:
    speeds = [f"{value:.1f}" for value in (measured.median, measured.percentile_95, measured.images_per_second)]
    score = "" if measured.score is None else f"{100 * measured.score:.1f}"
    return [setup.engine, setup.precision, *speeds, f"{measured.megabytes:.0f}", score]


def _setups(model: Model, path: Path, device: str | None) -> Iterator[_Setup]:
    """Yield every installed engine with each precision that it has on the device."""
    if isinstance(model, Exported):
        yield _Setup(model.format, "as exported", path, {"device": device})
        return
    devices = parse_devices(device) if device else list(dict.fromkeys(["cpu", *parse_devices(None)]))
    for name in devices:
        precisions = {"torch": ["fp32"] if name == "cpu" else ["fp32", "fp16"]}
        if name == "cpu" and find_spec("openvino"):
            from lookonce.engines.openvino import offered_precisions

            offered = offered_precisions()
            on_torch = [precision for precision in offered if precision != "fp16"]
            precisions = {"openvino": offered, "onnxruntime": ["fp32"], "torch": on_torch}
        elif name == "cpu":
            precisions["onnxruntime"] = ["fp32"]
        for engine in filter(find_spec, precisions):
            for precision in precisions[engine]:
                label = engine if name == "cpu" else f"{engine} on {name}"
                yield _Setup(label, precision, path, {"engine": engine, "precision": precision, "device": name})


def _measure(path: Path, options: dict[str, Any], files: list[str], data: dict[str, Any]) -> _Measurement:
    """Measure one setup's latency, throughput and memory, and its score if there is data."""
    model = YOLO(path)
    seconds = []
    arrays = [result.orig_img for result in model(files[:4], **options)]
    for pixels in islice(cycle(arrays), 2 * len(arrays) + _CALLS):
        started = time.perf_counter()
        model(pixels, **options)
        seconds.append(time.perf_counter() - started)
    for _ in range(2):  # the first pass compiles
        started = time.perf_counter()
        count = sum(1 for _ in model(files, stream=True, **options))
        images_per_second = count / (time.perf_counter() - started)
    median, percentile_95 = 1000 * np.percentile(seconds[-_CALLS:], [50, 95])
    megabytes = _peak_megabytes()
    score = fitness_of(Engines(load_model(path)[0]), ValOptions.parse(options | data)) if data["data"] else None
    return _Measurement(median, percentile_95, images_per_second, megabytes, score)


def _peak_megabytes() -> float:
    if sys.platform == "linux":  # its `ru_maxrss` counts the parent's memory too
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
    if sys.platform == "win32":
        return np.nan
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _advice(setups: list[_Setup], measurements: list[_Measurement], path: Path, data: str | None) -> str:
    """Recommend the fastest setup whose score is close to the best."""
    best = max(row.score or 0 for row in measurements)
    acceptable = [index for index, row in enumerate(measurements) if (row.score or 0) >= best - _ACCEPTABLE_LOSS]
    setup = setups[max(acceptable, key=lambda index: measurements[index].images_per_second)]
    how = " ".join(f"{key}={value}" for key, value in setup.options.items() if value) or "the model as it is"
    if setup.precision == "int8":
        command = ["lookonce", "export", f"model={path}", "format=openvino", "int8=True", f"data={data}"]
        how = f"what this writes: {shlex.join(command)}"
    reason = "the fastest within one point of the best score" if data else "the fastest"
    return f"Recommended, as {reason}: use {how}"
