"""The class that users hold. It only hands work down."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, overload

from lookonce.checkpoints.exported import Model
from lookonce.checkpoints.loading import as_weights, load_model, load_weights
from lookonce.checkpoints.storage import save_weights
from lookonce.checkpoints.weights import Weights
from lookonce.engines.devices import parse_devices, require_torch
from lookonce.engines.selection import Engines
from lookonce.errors import UsageError, did_you_mean
from lookonce.geometry.letterbox import round_up
from lookonce.network.families.family import TASK_SUFFIXES
from lookonce.network.summary import Summary, summarise
from lookonce.options.events import EVENTS
from lookonce.options.export import ExportOptions
from lookonce.options.modes import ExplainOptions, InfoOptions, PredictOptions, TrackOptions, ValOptions
from lookonce.options.train import TrainOptions
from lookonce.prediction.outputs import OutputFolders
from lookonce.prediction.stream import ResultStream
from lookonce.results.result import Result
from lookonce.tasks import task_named
from lookonce.tracking.session import TrackingSession


class YOLO:
    """A model from a `.pt` checkpoint, a `.safetensors` file, an export, or a `.yaml` architecture, untrained."""

    def __init__(
        self, model: str | os.PathLike[str] = "yolov8n.pt", task: str | None = None, verbose: bool = False
    ) -> None:
        self._device: Any = None
        self._data: str | None = None
        self._latest_run: Path | None = None
        self._folders = OutputFolders()
        self.tracking: TrackingSession | None = None
        self._callbacks: dict[str, list[Callable[[Any], object]]] = defaultdict(list)
        self._hold(*load_model(model))
        if task is not None and task_named(task).name != self.task:
            suffix = TASK_SUFFIXES[task]
            raise UsageError(
                f"{model} is a model for {self.task}, not {task}. Leave the task out, or use yolov8n{suffix}.pt. "
                f"To train a new head on these weights: model=yolov8n{suffix}.yaml pretrained={model}, at their scale."
            )
        if verbose:
            self.info()

    def _hold(self, model: Model, path: Path) -> None:
        self._engines = Engines(model)
        self.ckpt_path = path
        self._names = dict(enumerate(model.names))

    @property
    def names(self) -> dict[int, str]:
        """The class names by number. Change an entry, or assign a dict or a list with a name for every class."""
        return self._names

    @names.setter
    def names(self, names: Mapping[int, str] | Iterable[str]) -> None:
        self._names = dict(enumerate(_names_in_order(names, len(self._engines.model.names))))

    def _named_engines(self) -> Engines:
        """The engines, with their model under the class names as they are now. Nothing is compiled again."""
        model = self._engines.model
        names = _names_in_order(self._names, len(model.names))
        if names != model.names:
            self._engines.model = replace(model, names=names)
        return self._engines

    @property
    def weights(self) -> Weights:
        """The architecture and its tensors, under the class names as they are now."""
        return as_weights(self._named_engines().model)

    @property
    def task(self) -> str:
        return self._engines.model.task

    def __repr__(self) -> str:
        return f"YOLO({str(self.ckpt_path)!r})"

    @overload
    def predict(self, source: Any = None, stream: Literal[False] = False, **options: Any) -> list[Result]: ...
    @overload
    def predict(self, source: Any = None, *, stream: Literal[True], **options: Any) -> ResultStream: ...
    def predict(self, source: Any = None, stream: bool = False, **options: Any) -> list[Result] | ResultStream:
        """Find the objects in an image, a video, a folder, a pattern, a URL, a camera, an array, or a list of these."""
        parsed = PredictOptions.parse({"device": self._device} | options)
        engines = self._named_engines()
        results = ResultStream(engines, dict(enumerate(engines.model.names)), source, parsed, self._folders)
        return results if stream else results.collected()

    __call__ = predict

    @overload
    def track(self, source: Any = None, stream: Literal[False] = False, **options: Any) -> list[Result]: ...
    @overload
    def track(self, source: Any = None, *, stream: Literal[True], **options: Any) -> ResultStream: ...
    def track(self, source: Any = None, stream: bool = False, **options: Any) -> list[Result] | ResultStream:
        """As `predict`, with an id for each object. `persist=True` goes on with the tracks of the last call."""
        parsed = TrackOptions.parse({"device": self._device} | options)
        if self.task == "classify":
            raise UsageError(f"{self.ckpt_path} is a classifier, which finds no objects to track. Use predict.")
        if parsed.persist and self.tracking:
            self.tracking = self.tracking.continued(parsed)
        else:
            self.tracking = TrackingSession(parsed, self._folders, self.task)
        engines = self._named_engines()
        results = ResultStream(
            engines, dict(enumerate(engines.model.names)), source, parsed, self._folders, self.tracking
        )
        return results if stream else results.collected()

    def val(self, **options: Any) -> Any:
        """Score the model on a split of `data`, which after `train` defaults to the data that it trained on."""
        from lookonce.validation import validate

        parsed = ValOptions.parse({"device": self._device, "data": self._data} | options)
        return validate(self._named_engines(), self.ckpt_path, parsed)

    def explain(self, source: Any, **options: Any) -> Path:
        """Write a page that follows one photo through the network, and give its path."""
        from lookonce.explain.explaining import explain

        return explain(self.weights, self.ckpt_path, source, ExplainOptions.parse(options))

    def train(self, **options: Any) -> Any:
        """Train on `data`. Afterwards this object holds the best weights, whose metrics are returned."""
        started = time.monotonic()
        given = TrainOptions.typed({"device": self._device} | options)
        require_torch("Training")
        from lookonce.training.launch import train

        def remember_run(trainer: Any) -> None:
            self._latest_run = trainer.save_dir  # so that `resume=True` after an interruption means this run

        callbacks = self._callbacks | {"on_train_start": [remember_run, *self._callbacks["on_train_start"]]}
        self.trainer = train(self.weights, self._latest_run or self.ckpt_path, given, callbacks, started)
        self._hold(self.trainer.best_weights, self.trainer.best)
        self._data = self.trainer.args.data
        return self.trainer.final_metrics

    def export(self, format: str = "onnx", **options: Any) -> str:
        """Write the model for another runtime, beside its weights, and give the path."""
        from lookonce.export.exporting import export

        parsed = ExportOptions.parse({"format": format, "data": self._data} | options)
        return str(export(self.weights, self.ckpt_path, parsed))

    def info(self, detailed: bool = True, verbose: bool = True, imgsz: int | None = None) -> Summary:
        """Print each layer with its output's shape, its parameters and its GFLOPs."""
        side = InfoOptions.parse({"imgsz": imgsz}).imgsz or self.weights.image_size
        side = round_up(side, self.weights.largest_stride)
        summary = summarise(self.weights.graph, (side, side))
        if verbose:
            totals = f"{summary.parameters:,} parameters, {summary.gigaflops:.1f} GFLOPs at {side}×{side}"
            print(f"{summary.table}\n\n" * detailed + f"{self.ckpt_path.name}: {len(self.names)} classes, {totals}")
        return summary

    def load(self, weights: str | os.PathLike[str]) -> Self:
        """Copy the tensors of a checkpoint that fit this model."""
        self._hold(self.weights.with_tensors_of(load_weights(weights)[0]), self.ckpt_path)
        return self

    def save(self, filename: str | os.PathLike[str]) -> Path:
        """Write the weights as safetensors: for `model.pt`, `model.safetensors`, which loads under either name."""
        given = Path(filename)
        stem = given.stem if given.suffix.lower() in (".pt", ".safetensors") else given.name  # `m.v1` has no suffix
        path = given.with_name(f"{stem}.safetensors")
        if given.suffix == ".pt" and given.exists():
            raise UsageError(f"{given} exists, and would be loaded in place of the saved weights. Save them as {path}.")
        save_weights(self.weights, path)
        return path

    def to(self, device: Any) -> Self:
        """Set the device of later calls."""
        parse_devices(str(device))
        self._device = device
        return self

    def fuse(self) -> Self:
        """Nothing is left to do: every engine folds BatchNorm as it compiles."""
        return self

    def add_callback(self, event: str, function: Callable[[Any], object]) -> None:
        """Have `function(trainer)` called at an event of training."""
        if event not in EVENTS:
            hint = did_you_mean(event, EVENTS)
            raise UsageError(f"There is no event '{event}'.{hint} The events are {', '.join(EVENTS)}.")
        self._callbacks[event].append(function)


def _names_in_order(names: Mapping[int, str] | Iterable[str], count: int) -> tuple[str, ...]:
    """Check that `names` names each of `count` classes. Numbers may be text, as they are in JSON."""
    if isinstance(names, str | bytes | set | frozenset) or not isinstance(names, Iterable):
        raise UsageError(f"names must be a list, or a dict by class number, not a {type(names).__name__}.")
    entries = list(names.items() if isinstance(names, Mapping) else enumerate(names))
    if len(entries) != count:
        raise UsageError(
            f"names has {len(entries)} entries, but the model has {count} classes. Give a name for each, "
            "or rename one with model.names[0] = 'name'. To find only some classes, predict with classes=[...]."
        )
    by_number = {str(number): str(name) for number, name in entries}
    if missing := [number for number in range(count) if str(number) not in by_number]:
        raise UsageError(f"names has no class {missing[0]}. Its keys must be the numbers 0 to {count - 1}.")
    return tuple(by_number[str(number)] for number in range(count))
