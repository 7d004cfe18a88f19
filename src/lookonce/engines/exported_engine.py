"""The engine for a graph that decodes itself. `lookonce.architecture.outputs` describes what it gives."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from lookonce.engines.base import EngineSettings, planes_of
from lookonce.engines.runtimes import open_runtime
from lookonce.errors import LookonceError, ModelError, UsageError
from lookonce.geometry.boxes import to_corners
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.weights.exported import Exported


@contextmanager
def naming_file(model: Exported) -> Iterator[None]:
    try:
        yield
    except LookonceError:
        raise
    except Exception as error:  # the runtimes' errors have no common base
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), type(error).__name__)
        raise ModelError(f"{model.path} cannot be run ({cause.strip()}). Copy or export it again.") from error


class ExportedEngine:
    precision = "fp32"

    def __init__(self, model: Exported, settings: EngineSettings) -> None:
        if settings.precision not in ("auto", "fp32"):  # 16 bits would round its coordinates by whole pixels
            raise UsageError(f"{model.path} runs as it was exported. Leave out precision={settings.precision}.")
        with naming_file(model):
            self._model, self._run = model, open_runtime(model.path, settings)

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        found, batch = [], self._model.batch
        for start in range(0, len(images), batch):
            planes = [planes_of(image) for image in images[start : start + batch]]
            with naming_file(self._model):
                outputs = self._run(np.concatenate((planes * batch)[:batch]) * np.float32(1 / 255))
                for index in range(len(planes)):
                    found.append(self._candidates(threshold, *(part[index].astype(np.float32) for part in outputs)))
        return found

    def _candidates(self, threshold: float, output: Array, prototypes: Array | None = None) -> Candidates:
        model, count = self._model, len(self._model.names)
        if model.task == "classify":
            return Candidates(np.zeros((1, 4), np.float32), output.reshape(1, count))
        if model.has_nms:
            rows = output[output[:, 4] > threshold]
            boxes, extras = to_corners(rows) if model.task == "obb" else rows[:, :4], rows[:, 6:]
            scores = rows[:, 4:5] * (rows[:, 5:6] == np.arange(count))
        else:
            rows = output[:, output[4 : 4 + count].max(axis=0) > threshold].T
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
