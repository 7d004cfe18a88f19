"""The explain mode."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.checkpoints.weights import Weights
from lookonce.errors import UsageError
from lookonce.explain import pictures
from lookonce.explain.labels import from_dataset, from_label_file
from lookonce.explain.trace import Trace, by_level, trace
from lookonce.geometry.anchors import anchor_points
from lookonce.geometry.array_ops import sigmoid, softmax
from lookonce.geometry.candidates import Selection, logit
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox, round_up
from lookonce.geometry.types import Array
from lookonce.geometry.warping import transform_objects
from lookonce.media.loaded import LoadedImage
from lookonce.media.sources import open_source
from lookonce.network.heads.head import ABSENT_CLASS_LOGIT
from lookonce.network.summary import TITLES, summarise
from lookonce.options.modes import ExplainOptions
from lookonce.prediction.predictor import DEFAULT_MAX_OBJECTS
from lookonce.report.page import Axis, Chart, Line, picture_address, write_page
from lookonce.support.files import locked, new_run_folder
from lookonce.tasks import task_named

_CLASSES, _BOXES, _MOST_CANDIDATES = 4, 12, 2000


def explain(weights: Weights, model: Path, source: Any, options: ExplainOptions) -> Path:
    weights = weights.for_inference()
    picture, labels = _read(source, weights, options)
    task, side = task_named(weights.task), round_up(options.imgsz or weights.image_size, weights.largest_stride)
    letterbox = task.framing.fit(picture.shape, (side, side), weights.largest_stride)
    pixels = letterbox.apply(picture.pixels)
    image, traced = np.ascontiguousarray(pixels[..., ::-1]), trace(weights, pixels)
    if labels is not None:
        labels = transform_objects(labels.for_training(task.columns), letterbox.matrix, letterbox.padded)
    layers = weights.graph.layers
    folder = new_run_folder(options.project, options.name, options.exist_ok, task=task.name, mode="explain")
    page = folder / "explain.html"
    with locked(folder):
        write_page(
            page,
            page.name,
            model=model.name,
            photo=Path(picture.name).name,
            options=options,
            letterbox=letterbox,
            image=picture_address(image),
            titles=TITLES,
            summary=summarise(weights.graph, letterbox.padded),
            features=[
                (index, layers[index].block, values.shape, pictures.feature_maps(image, values))
                for index, values in traced.features.items()
            ],
            objects=_objects(weights, traced, image, letterbox, options) if weights.graph.head.levels else None,
            ranking=None if weights.graph.head.levels else _ranking(weights, traced, image),
            has_labels=labels is not None,
            lesson=_lesson(weights, traced, image, labels) if labels is not None and find_spec("torch") else None,
        )
    if options.verbose:
        print(f"Open {page}")
    return page


def _read(source: Any, weights: Weights, options: ExplainOptions) -> tuple[LoadedImage, Instances | None]:
    opened = open_source(source)
    if opened.live or len(inputs := list(islice(opened.inputs, 2))) != 1:
        raise UsageError("explain follows one image. Give a single photo as its source.")
    if options.data:
        sample = from_dataset(options.data, inputs[0].name, weights, options.backgrounds)
        return sample.read(), sample.objects
    picture = inputs[0].read()
    return picture, from_label_file(options.labels, weights, picture.shape) if options.labels else None


def _ranking(weights: Weights, traced: Trace, image: Array) -> list[tuple[str, float, str | None]]:
    """A logit is the mean over the cells of what the last layer makes of each, and that is the heat map."""
    probabilities, ranking = softmax(traced.class_logits)[0], []
    kernel = weights.tensors[f"{weights.graph.head.outputs[0].name}.weight"]
    for number in np.argsort(-probabilities)[:_CLASSES].tolist():
        heat = None
        if traced.pooled is not None:
            cells = np.einsum("c,cyx->yx", kernel[number], traced.pooled)
            heat = pictures.heat_map(image, (cells - cells.min()) / max(np.ptp(cells), 1e-9))
        ranking.append((weights.names[number], float(probabilities[number]), heat))
    return ranking


def _objects(
    weights: Weights, traced: Trace, image: Array, letterbox: Letterbox, options: ExplainOptions
) -> dict[str, Any]:
    head, shape, decode = weights.graph.head, letterbox.padded, task_named(weights.task).decode
    grid, best = anchor_points(shape, head.strides), traced.class_logits.max(axis=1)
    # Where nothing passes, the page follows the best point all the same.
    points = np.flatnonzero(best > logit(options.conf))
    passing, points = len(points), points if len(points) else best.argmax(keepdims=True)
    candidates = head.candidates(traced.at(points), grid[points])
    selection, as_it_is = Selection(options.conf, options.iou, DEFAULT_MAX_OBJECTS), Letterbox(*[shape] * 3)
    before = decode(candidates, replace(selection, iou=None, max_det=_MOST_CANDIDATES), as_it_is)
    after, in_photo = (decode(candidates, selection, frame) for frame in (as_it_is, letterbox))

    assert after.scores is not None
    boxes = []
    for row, (number, score) in enumerate(zip(after.classes[:_BOXES].tolist(), after.scores.tolist(), strict=False)):
        point = points[np.abs(candidates.scores[:, number] - score).argmin()]
        raw_sides = traced.outputs.boxes[0, :, point].reshape(4, -1)
        boxes.append(
            {
                "name": weights.names[number],
                "score": score,
                "point": grid[point].tolist(),
                "corners": in_photo.boxes[row].tolist(),
                "degrees": None if after.rotated is None else np.degrees(after.rotated[row, 4]),
                "picture": pictures.close_up(image, after[row : row + 1], grid[point]),
                "sides": _distributions(softmax(raw_sides)),
                "distances": raw_sides[:, 0].tolist(),
            }
        )
    return {
        "heat": _heat_maps(weights, traced, image),
        "boxes": boxes,
        "has_bins": head.config.bins > 1,
        "counts": (len(grid), passing, len(after) if passing else 0),
        "is_full": len(after) == DEFAULT_MAX_OBJECTS,
        "before": pictures.with_objects(image, before[: len(before) if passing else 0], weights, bare=True),
        "after": pictures.with_objects(image, after[: len(after) if passing else 0], weights),
    }


def _heat_maps(weights: Weights, traced: Trace, image: Array) -> Iterator[tuple[str, list[tuple[int, float, str]]]]:
    for number in np.argsort(-traced.class_logits.max(axis=0))[:_CLASSES].tolist():
        levels = zip(
            weights.graph.head.strides,
            by_level(traced.class_logits[:, number], weights.graph.head, image.shape[:2]),
            strict=True,
        )
        own = [(stride, sigmoid(logits)) for stride, logits in levels if (logits != ABSENT_CLASS_LOGIT).any()]
        yield weights.names[number], [(stride, cells.max(), pictures.heat_map(image, cells)) for stride, cells in own]


def _distributions(probabilities: Array) -> list[Chart]:
    bins, charts = np.arange(probabilities.shape[1]), []
    for side, own in zip(("left", "top", "right", "bottom"), probabilities, strict=True):
        mean = float(own @ bins)
        lines = [Line("", list(zip(bins, own, strict=True))), Line("", [(mean, 0), (mean, 1)])]
        charts.append(
            Chart(f"{side}: {mean:.2f} cells", Axis.over("cells", bins), Axis.over("probability", [0, 1]), lines)
        )
    return charts


def _lesson(weights: Weights, traced: Trace, image: Array, labels: Instances) -> dict[str, Any]:
    from lookonce.explain.loss import lesson

    losses, picks = lesson(weights, traced, labels, image.shape[:2])
    if not weights.graph.head.levels:
        return {"losses": losses, "labels": [], "picture": None}
    grid, rows = anchor_points(image.shape[:2], weights.graph.head.strides), []
    for index, number in enumerate(labels.classes.tolist()):
        own = [(int(grid[point, 2]), target) for point, owner, target in picks if owner == index]
        strides = ", ".join(map(str, sorted({stride for stride, _ in own})))
        rows.append((weights.names[number], len(own), strides, max((target for _, target in own), default=0.0)))
    drawn = pictures.with_points(image, labels, ((grid[point], owner, target) for point, owner, target in picks))
    return {"losses": losses, "labels": rows, "picture": drawn}
