"""The engine for an exported model that decodes its own outputs. docs/export.md describes those."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from lookonce.checkpoints.exported import Exported
from lookonce.engines.engine import EngineSettings, Runtime, channels_first
from lookonce.errors import LookonceError, ModelError, UsageError
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array


@contextmanager
def naming_file(model: Exported) -> Iterator[None]:
    """Turn whatever a runtime raises into a ModelError that names the file."""
    try:
        yield
    except LookonceError:
        raise
    except Exception as error:  # the runtimes' errors have no common base
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), type(error).__name__)
        raise ModelError(f"{model.path} cannot be run ({cause.strip()}). Copy or export it again.") from error


class ExportedEngine:
    precision = "fp32"

    def __init__(
        self, model: Exported, open_runtime: Callable[[Path, EngineSettings], Runtime], settings: EngineSettings
    ) -> None:
        if settings.precision not in ("auto", "fp32"):  # 16 bits would round its coordinates by whole pixels
            raise UsageError(f"{model.path} runs as it was exported. Leave out precision={settings.precision}.")
        self._model, self._run = model, open_runtime(model.path, settings)

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        found, batch = [], self._model.batch
        for start in range(0, len(images), batch):
            inputs = [channels_first(image) for image in images[start : start + batch]]
            with naming_file(self._model):
                outputs = self._run(np.concatenate((inputs * batch)[:batch]) * np.float32(1 / 255))
                for index in range(len(inputs)):
                    found.append(self._candidates(conf, *(part[index].astype(np.float32) for part in outputs)))
        return found

    def _candidates(self, conf: float, output: Array, prototypes: Array | None = None) -> Candidates:
        model, count = self._model, len(self._model.names)
        if model.task == "classify":
            return Candidates(np.zeros((1, 4), np.float32), output.reshape(1, count))
        if model.has_detections:
            rows = output[output[:, 4] > conf]
            boxes, extras = to_corners(rows) if model.task == "obb" else rows[:, :4], rows[:, 6:]
            scores = rows[:, 4:5] * (rows[:, 5:6] == np.arange(count))
        else:
            rows = output[:, output[4 : 4 + count].max(axis=0) > conf].T
            boxes, scores, extras = to_corners(rows), rows[:, 4 : 4 + count], rows[:, 4 + count :]
        # This also refuses a graph whose outputs are not those of its stated task and classes.
        shape = model.keypoint_shape or (int(model.task == "obb") if prototypes is None else len(prototypes),)
        if (scores.shape[1], extras.shape[1]) != (count, np.prod(shape)):
            raise ValueError(f"an output of shape {output.shape} does not fit {model.task} with {count} classes")
        return Candidates(
            boxes,
            scores,
            extras.reshape(len(rows), *shape) if extras.shape[1] else None,
            None if prototypes is None else prototypes.transpose(1, 2, 0),
        )
