"""The data that INT8 is calibrated on, and what INT8 costs and gains on this machine."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from lookonce.checkpoints.exported import read_exported
from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import Sample
from lookonce.datasets.holdout import recorded_split
from lookonce.datasets.reading import read_dataset
from lookonce.engines.selection import Engines
from lookonce.errors import DataError, UsageError
from lookonce.evaluation.preparation import fitness_of
from lookonce.geometry.boxes import intersection
from lookonce.geometry.tiles import tile_windows
from lookonce.geometry.types import Array, Shape
from lookonce.media.loaded import LoadedImage
from lookonce.options.export import ExportOptions
from lookonce.options.modes import InferenceOptions, ValOptions
from lookonce.prediction.predictor import Predictor
from lookonce.prediction.timing import race
from lookonce.support.console import format_table, notice
from lookonce.tasks import task_named

_MOST_IMAGES, _TIMED_IMAGES = 300, 24
_WORTHWHILE_GAIN, _LARGE_LOSS = 1.1, 0.02


def calibration_images(weights: Weights, shape: Shape, options: ExportOptions) -> list[Array]:
    """Read training images as the network gets them: RGB, and letterboxed to `shape`."""
    if options.data is None:
        raise UsageError("int8 needs images like those that the model will see. Give data=data.yaml.")
    if weights.custom_blocks:
        raise UsageError(f"int8 cannot calibrate the block '{weights.custom_blocks[0]}'. Leave out int8.")

    def choose(splits: Sequence[str]) -> Sequence[str]:
        return ["train"] if "train" in splits else splits[:1]

    dataset = read_dataset(options.data, weights.task, choose, backgrounds=options.backgrounds)
    dataset.findings.enforce(dataset.source)
    [samples] = dataset.splits.values()
    held_out = {sample.path for sample in recorded_split(samples, weights.held_out) or ()}
    samples = [sample for sample in samples if sample.path not in held_out] or samples
    count = min(max(round(options.fraction * len(samples)), 1), _MOST_IMAGES)
    return network_inputs(weights, samples, shape, count)


def network_inputs(weights: Weights, samples: Sequence[Sample], shape: Shape, count: int) -> list[Array]:
    """Read `count` of the samples, evenly spread, as RGB bytes that are letterboxed to `shape`."""
    framing = task_named(weights.task).framing

    def fitted(sample: Sample) -> Array:
        if weights.tile:  # the one with the most objects
            windows = tile_windows(sample.shape, weights.tile)
            counts = (intersection(np.array(windows), sample.objects.boxes) > 0).sum(axis=1)
            tile = sample.read().pixels[windows[counts.argmax()].within()]
            return framing.fit(tile.shape[:2], shape, weights.largest_stride).apply(tile)
        return framing.fit(sample.shape, shape, weights.largest_stride).apply(sample.read().pixels)

    return [fitted(samples[index]) for index in np.linspace(0, len(samples) - 1, count).astype(int)]


def before_and_after(weights: Weights, path: Path, images: list[Array], options: ExportOptions) -> str:
    """Score and time the weights and their INT8 export, and return a table with a verdict."""
    exported = read_exported(path)
    sides = [Engines(weights), Engines(exported)]
    common = {"imgsz": exported.size, "rect": exported.is_dynamic, "threads": options.threads, "device": "cpu"}
    common["nms"] = options.nms
    scoring = ValOptions.parse(common | {"data": options.data, "backgrounds": options.backgrounds, "verbose": False})
    try:
        scores = fitness_of(sides[0], replace(scoring, precision="fp32")), fitness_of(sides[1], scoring)
    except DataError as error:
        notice(f"The data served to calibrate, but not to score. {str(error).partition('. ')[0]}.")
        scores = np.nan, np.nan
    pictures = [
        LoadedImage("", image[..., ::-1].copy(), image.shape[:2]) for image in islice(cycle(images), _TIMED_IMAGES)
    ]
    predictors = [Predictor(side, InferenceOptions.parse(common), None) for side in sides]
    before, after = (1000 / milliseconds for milliseconds in race(predictors, pictures, rounds=3))

    title = "top-1" if weights.task == "classify" else "mAP"
    shown = ["-" if np.isnan(score) else f"{100 * score:.1f}" for score in scores]
    rows = [("float", shown[0], f"{before:.1f}"), ("INT8", shown[1], f"{after:.1f}")]
    lines = [format_table(("", title, "images/s"), rows)]
    if after < _WORTHWHILE_GAIN * before:
        lines.append("On this CPU, INT8 is no faster than the float weights. Use it here only for its smaller file.")
    else:
        lines.append(f"On this CPU, INT8 is {after / before:.2f} times as fast.")
    if scores[0] - scores[1] > _LARGE_LOSS:
        lines.append(f"It costs {100 * (scores[0] - scores[1]):.1f} points. An export in float costs none.")
    return "\n".join(lines)
