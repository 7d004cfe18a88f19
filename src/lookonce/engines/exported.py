"""The engine for an exported model that decodes its own outputs. docs/export.md describes those."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from lookonce.checkpoints.exported import Exported, pixels_per_unit
from lookonce.engines.engine import EngineSettings, Runtime, channels_first
from lookonce.engines.registry import ENGINES
from lookonce.errors import LookonceError, ModelError, UsageError
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.candidates import Candidates, above
from lookonce.geometry.types import Array


@contextmanager
def naming_file(model: Exported, engine: str) -> Iterator[None]:
    """Turn whatever a runtime raises into a ModelError that names the file."""
    try:
        yield
    except LookonceError:
        raise
    except Exception as error:  # the runtimes' errors have no common base
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), type(error).__name__)
        others = [entry.name for entry in ENGINES.values() if model.format in entry.runs and entry.name != engine]
        alternative = f", or try engine={others[0]}" if others else ""
        raise ModelError(
            f"{engine} cannot run {model.path} ({cause.strip()}). Copy or export it again{alternative}."
        ) from error


class ExportedEngine:
    precision = "fp32"

    def __init__(
        self, model: Exported, open_runtime: Callable[[Path, EngineSettings], Runtime], settings: EngineSettings
    ) -> None:
        if settings.precision not in ("auto", "fp32"):  # 16 bits would round its coordinates by whole pixels
            raise UsageError(f"{model.path} runs as it was exported. Leave out precision={settings.precision}.")
        self._model, self._name = model, settings.name
        self._run = open_runtime(model.path, settings)

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        found, batch_size = [], self._model.batch
        for start in range(0, len(images), batch_size):
            inputs = [channels_first(image) for image in images[start : start + batch_size]]
            filled_up = np.concatenate(list(islice(cycle(inputs), batch_size)))
            with naming_file(self._model, self._name):
                outputs = self._run(filled_up * np.float32(1 / 255))
                for index in range(len(inputs)):
                    found.append(self._candidates(conf, *(output[index].astype(np.float32) for output in outputs)))
        return found

    def _candidates(self, conf: float, output: Array, prototypes: Array | None = None) -> Candidates:
        """Read one image's outputs. Raises ValueError if they are not those of the stated task and classes."""
        model, classes = self._model, len(self._model.names)
        if model.task == "classify":
            return Candidates(np.zeros((1, 4), np.float32), output.reshape(1, classes))
        if model.has_detections:
            rows = output[above(output[:, 4], conf)]
            boxes = to_corners(rows) if model.task == "obb" else rows[:, :4]
            scores, extras = rows[:, 4:5] * (rows[:, 5:6] == np.arange(classes)), rows[:, 6:]
        else:
            rows = output[:, above(output[4 : 4 + classes].max(axis=0), conf)].T
            if model.format == "tflite":
                rows = rows * pixels_per_unit(model.size, len(output), model.keypoint_shape)
            boxes, scores, extras = to_corners(rows), rows[:, 4 : 4 + classes], rows[:, 4 + classes :]
        extras_shape = self._extras_shape(prototypes)
        if (scores.shape[1], extras.shape[1]) != (classes, np.prod(extras_shape)):
            raise ValueError(f"an output of shape {output.shape} does not fit {model.task} with {classes} classes")
        return Candidates(
            boxes,
            scores,
            extras.reshape(len(rows), *extras_shape) if extras.shape[1] else None,
            None if prototypes is None else prototypes.transpose(1, 2, 0),
        )

    def _extras_shape(self, prototypes: Array | None) -> tuple[int, ...]:
        """Return the shape of one object's keypoints, mask coefficients or angle."""
        if self._model.keypoint_shape:
            return self._model.keypoint_shape
        if prototypes is not None:
            return (len(prototypes),)
        return (1,) if self._model.task == "obb" else (0,)
