"""Loading an export back, and comparing it with its source."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from lookonce.checkpoints.exported import Exported, Model, read_exported
from lookonce.checkpoints.weights import Weights
from lookonce.engines.selection import Engines, choose_engine
from lookonce.errors import ModelError
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.letterbox import Letterbox
from lookonce.geometry.types import Array, Shape
from lookonce.options.export import ExportOptions
from lookonce.options.modes import InferenceOptions
from lookonce.tasks import task_named

# The mean difference of each output, as a share of its mean size.
_TOLERANCES = {"fp32": 1e-3, "fp16": 0.05, "int8": 0.5}


def drawn_image(shape: Shape) -> Array:
    """Draw blots of colour at several scales, so that every level of a network responds."""
    random = np.random.default_rng(0)
    layers = [cv2.resize(random.random((cells, cells, 3), np.float32), shape[::-1]) for cells in (3, 8, 24, 96)]
    return (255 * (np.mean(layers, axis=0) * 3 - 1).clip(0, 1)).astype(np.uint8)


def compare(weights: Weights, path: Path, options: ExportOptions, image: Array) -> float:
    """Compare every output at every anchor point. Returns the largest difference of a box, in pixels."""
    exported = read_exported(path)
    declared, taller = _as_declared(exported, options), np.concatenate([image, image[: exported.largest_stride]])
    trials = [(declared, image)]
    if options.dynamic:
        trials.append((declared, taller))
    if exported.graph:  # lookonce takes it apart, and runs it at any shape
        trials.append((exported, taller))
    largest = 0.0
    for model, pixels in trials:
        expected, found = (_candidates(side, pixels, -1, options) for side in (weights, model))
        _require_close(expected, found, options)
        largest = max(largest, float(np.abs(found.boxes - expected.boxes).max()))
    return largest


def _require_close(expected: Candidates, found: Candidates, options: ExportOptions) -> None:
    precision = "int8" if options.int8 else "fp16" if options.half else "fp32"
    for part, values in vars(expected).items():
        if values is None:
            continue
        others = getattr(found, part)
        difference = np.abs(others - values).mean() if others.shape == values.shape else np.inf
        if not difference <= _TOLERANCES[precision] * np.abs(values).mean() + 1e-6:
            remedy = "" if precision == "fp32" else " Try it in fp32."
            raise ModelError(
                f"The export was not kept, because its {part} differ from the source's, by {difference:.2g} on average."
                + remedy
            )


def compare_detections(plain: Path, final: Path, options: ExportOptions, image: Array) -> None:
    """Check that the export `final` picks the detections that `predict` picks from the same model's `plain` export."""
    models = [_as_declared(read_exported(path), options) for path in (plain, final)]
    candidates, found = (_candidates(model, image, options.conf, options) for model in models)
    selection = Selection(options.conf, options.iou, options.max_det, agnostic=options.agnostic_nms)
    if models[0].one_to_one:
        selection = selection.without_nms()
    whole = Letterbox(*[image.shape[:2]] * 3)
    scores = np.asarray(task_named(models[0].task).decode(candidates, selection, whole).scores)
    # Rounding decides between boxes of equal score, and at the very threshold.
    if abs(found.scores.sum() - scores.sum()) > 0.1 * scores.sum() + options.conf:
        raise ModelError(
            f"The export was not kept, because it gives {len(found.scores)} objects where {len(scores)} belong."
        )


def _as_declared(exported: Exported, options: ExportOptions) -> Exported:
    """Describe the export as other programs run it."""
    return replace(exported, graph=None, is_dynamic=options.dynamic, batch=options.batch)


def _candidates(model: Model, image: Array, threshold: float, options: ExportOptions) -> Candidates:
    settings = choose_engine(model, InferenceOptions(device="cpu", precision="fp32", threads=options.threads), 1)
    return Engines(model).get(settings).run([image], threshold)[0]
