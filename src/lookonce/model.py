"""The YOLO class. Its methods parse their options and call the module that does the work."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

from lookonce.alternatives import NotHereError
from lookonce.checkpoints.exported import Model
from lookonce.checkpoints.loading import as_weights, load_model, load_weights, save_model
from lookonce.checkpoints.weights import Weights
from lookonce.engines.devices import require_torch
from lookonce.engines.selection import Engines
from lookonce.errors import UsageError, did_you_mean
from lookonce.geometry.letterbox import round_up
from lookonce.module_habits import ModuleHabits
from lookonce.network.families.family import TASK_SUFFIXES
from lookonce.network.summary import Summary, summarise
from lookonce.options.class_names import names_in_order
from lookonce.options.defaults import with_defaults
from lookonce.options.events import EVENTS
from lookonce.options.export import ExportOptions
from lookonce.options.keywords import keywords_of, source_and_keywords_of, streaming_keywords_of
from lookonce.options.labeling import LabelOptions
from lookonce.options.modes import ExplainOptions, InfoOptions, PredictOptions, TrackOptions, ValOptions
from lookonce.options.optimize import OptimizeOptions
from lookonce.options.parsing import Options
from lookonce.options.serve import ServeOptions
from lookonce.options.train import TrainOptions
from lookonce.options.types import AnyPath
from lookonce.prediction.embedding import embeddings
from lookonce.prediction.outputs import OutputFolders
from lookonce.prediction.pipeline import Memory
from lookonce.prediction.stream import ResultStream
from lookonce.results.result import Result
from lookonce.support.console import print_result, verbosity
from lookonce.tasks import task_named
from lookonce.tracking.session import TrackingSession

if TYPE_CHECKING:
    from lookonce.evaluation.metrics.classification import ClassMetrics
    from lookonce.evaluation.metrics.objects import ObjectMetrics

    class TaskMetrics(ObjectMetrics, ClassMetrics):
        """The metrics of any task, since the task is known only at run time. A union would reject `metrics.box`."""


class YOLO(ModuleHabits):
    """A YOLOv8, YOLO11 or YOLO26 model, which predicts, tracks, validates, trains, optimizes, exports and serves.

    Args:
        model: A `.pt` checkpoint, a `.safetensors` file, an export, or a `.yaml` architecture, which is untrained.
            Official weights such as `yolo11n.pt` are downloaded once, unless the file is in the current folder.
        task: The task that the model must have: detect, segment, pose, obb or classify.
        verbose: Print the model's layers, as `info` does.

    Attributes:
        ckpt_path: The file that the model came from, or the best weights after `train`.
        overrides: Options for all later calls that have them, as in `model.overrides["conf"] = 0.4`. It starts with
            the model's own "task", "model" and "imgsz".
        metrics: What the latest `val` or `train` returned.
        trainer: After `train`, the run's trainer, with `save_dir`, `best` and `last`.
        tracking: After `track`, the tracks and their counts.

    Raises:
        MissingFileError: There is no such file.
        ModelError: The file is damaged, or is of a family that lookonce does not run.
        UsageError: The model's task is not `task`.

    Example:
        >>> model = YOLO("yolo11n.pt")
        >>> model("photo.jpg")[0].boxes.xyxy
    """

    def __init__(self, model: AnyPath = "yolov8n.pt", task: str | None = None, verbose: bool = False) -> None:
        self.overrides: dict[str, Any] = {}
        self._facts: dict[str, Any] = {}
        self.metrics: TaskMetrics | None = None
        self._data: str | None = None
        self._latest_run: Path | None = None
        self._folders = OutputFolders()
        self._memory = Memory()
        self.tracking: TrackingSession | None = None
        self._callbacks: dict[str, list[Callable[[Any], object]]] = defaultdict(list)
        self._set_model(*load_model(model))
        if task is not None and task_named(task).name != self.task:
            suffix = TASK_SUFFIXES[task]
            raise UsageError(
                f"{model} is a model for {self.task}, not {task}. Leave the task out, or use weights such as "
                f"yolov8n{suffix}.pt. To train a new head on these weights, give their family and scale, as in "
                f"model=yolov8n{suffix}.yaml pretrained={model}."
            )
        if verbose:
            self.info()

    def _set_model(self, model: Model, path: Path) -> None:
        self._engines = Engines(model)
        self.ckpt_path = path
        self._names = dict(enumerate(model.names))
        changed = self._changed_overrides()
        self._facts = {"task": model.task, "model": str(path), "imgsz": max(model.size)}
        self.overrides |= self._facts | changed

    def _changed_overrides(self) -> dict[str, Any]:
        """Return what the user has put in `overrides`. The model's own facts there are no options."""
        return {
            name: value
            for name, value in self.overrides.items()
            if name not in self._facts or str(value) != str(self._facts[name])
        }

    def _given(self, mode: type[Options], options: dict[str, Any], **defaults: Any) -> dict[str, Any]:
        """Complete a call's options from its `cfg`, from what the user has put in `overrides`, and from `defaults`."""
        given = defaults | with_defaults(mode, options, self._changed_overrides())
        return {name: value for name, value in given.items() if name in options or name not in ("model", "source")}

    @property
    def names(self) -> dict[int, str]:
        """The class names by number. Change an entry, or assign a dict or a list with a name for every class."""
        return self._names

    @names.setter
    def names(self, names: Mapping[int, str] | Iterable[str]) -> None:
        self._names = dict(enumerate(names_in_order(names, len(self._engines.model.names))))

    def _named_engines(self) -> Engines:
        """Return the engines, after giving their model the current class names. Nothing is compiled again."""
        model = self._engines.model
        names = names_in_order(self._names, len(model.names))
        if names != model.names:
            self._engines.model = replace(model, names=names)
        return self._engines

    @property
    def weights(self) -> Weights:
        """The network's graph and tensors, with the current class names."""
        return as_weights(self._named_engines().model)

    @property
    def task(self) -> str:
        """The model's task: detect, segment, pose, obb or classify."""
        return self._engines.model.task

    def __repr__(self) -> str:
        return f"YOLO({str(self.ckpt_path)!r})"

    @streaming_keywords_of(PredictOptions, Result, ResultStream)
    def predict(self, source: Any = None, stream: bool = False, **options: Any) -> list[Result] | ResultStream:
        """Find the objects in images or video. Calling the model does the same.

        Args:
            source: An image, a video, a folder, a pattern, a `.txt` list, a URL, a camera's number, a BGR array,
                a PIL image, an RGB tensor, a file's bytes, or a list or an iterator of these.
            stream: Return an iterator that holds only a few images at a time.

        Returns:
            A `Result` for each image or frame, in order: as a list, or as a `ResultStream` if `stream` is True.

        Raises:
            UsageError: An option is unknown, or its value is invalid.
            MissingFileError: The source does not exist.
            DataError: An image cannot be read. One in a folder, a pattern or a `.txt` list is reported and skipped.

        Example:
            >>> for result in model.predict("photos/", conf=0.4, stream=True):
            ...     print(result.path, result.boxes.xyxy)
        """
        parsed = PredictOptions.parse(self._given(PredictOptions, options))
        if parsed.embed:
            vectors = embeddings(self._engines, source, parsed)
            return cast(Any, vectors if stream else list(vectors))
        results = ResultStream(self._named_engines(), source, parsed, self._folders, self._memory_for(parsed))
        return results if stream else results.collected()

    __call__ = predict

    def _memory_for(self, options: PredictOptions) -> Memory:
        """Return what a call knows of earlier frames. Without `persist`, it knows nothing and leaves nothing."""
        return self._memory if options.persist else Memory()

    def embed(self, source: Any, stream: bool = False, **options: Any) -> Any:
        """Describe each image by a vector: the mean of the features of the last layer before the head.

        Args:
            source: Anything that `predict` takes.
            stream: Return an iterator in place of a list.
            **options: Those of `predict`. `embed=[4, 9]` takes the means of those layers, one after the other.

        Returns:
            A float32 array for each image or frame, in order.

        Raises:
            UsageError: An option is invalid, or the model is an export.
            DataError: An image cannot be read.

        Example:
            >>> first, second = model.embed(["cat.jpg", "dog.jpg"])
        """
        options.setdefault("embed", [-2])
        return self.predict(source, stream, **options)

    @streaming_keywords_of(TrackOptions, Result, ResultStream)
    def track(self, source: Any = None, stream: bool = False, **options: Any) -> list[Result] | ResultStream:
        """Find the objects in video, and give each an id that it keeps from frame to frame.

        Args:
            source: Anything that `predict` takes. To pass frames one call at a time, add `persist=True`.
            stream: Return an iterator that holds only a few frames at a time.

        Returns:
            A `Result` for each frame, with `boxes.id`: as a list, or as a `ResultStream` if `stream` is True.

        Raises:
            UsageError: An option is unknown or invalid, or the model is a classifier.
            MissingFileError: The source or the tracker file does not exist.
            DataError: The source cannot be read.

        Example:
            >>> for result in model.track("road.mp4", line=[(0, 240), (640, 240)], stream=True):
            ...     print(result.boxes.id)
        """
        parsed = TrackOptions.parse(self._given(TrackOptions, options))
        if self.task == "classify":
            raise UsageError(f"{self.ckpt_path} is a classifier, which finds no objects to track. Use predict.")
        if parsed.persist and self.tracking:
            self.tracking = self.tracking.continued(parsed)
        else:
            if self.tracking:
                self.tracking.finish()
            self.tracking = TrackingSession(parsed, self._folders, self.task)
        results = ResultStream(
            self._named_engines(), source, parsed, self._folders, self._memory_for(parsed), self.tracking
        )
        return results if stream else results.collected()

    @keywords_of(ValOptions)
    def val(self, **options: Any) -> "TaskMetrics":
        """Score the model on a split of `data`, which defaults to the dataset that the weights were trained on.

        Returns:
            The metrics: `box.map`, `box.map50` and `box.maps`, and the same under `seg` or `pose` for those tasks.
            A classifier has `top1` and `top5` instead.

        Raises:
            UsageError: An option is unknown or invalid, or there is no `data`.
            DataError: The dataset cannot be read, or has a class that the model lacks.

        Example:
            >>> model.val(data="data.yaml", split="test").box.map
        """
        from lookonce.validation import validate

        parsed = ValOptions.parse(self._given(ValOptions, options, data=self._data))
        with verbosity(parsed.verbose):
            self.metrics = cast("TaskMetrics", validate(self._named_engines(), self.ckpt_path, parsed))
        return self.metrics

    @source_and_keywords_of(ExplainOptions)
    def explain(self, source: Any, **options: Any) -> Path:
        """Write an HTML page that follows one image through the network.

        Args:
            source: One image.

        Returns:
            The path of the page.

        Raises:
            UsageError: An option is unknown, or its value is invalid.
            DataError: The image or its labels cannot be read.

        Example:
            >>> model.explain("photo.jpg", data="data.yaml")
        """
        from lookonce.explain.explaining import explain

        parsed = ExplainOptions.parse(self._given(ExplainOptions, options))
        with verbosity(parsed.verbose):
            return explain(self.weights, self.ckpt_path, source, parsed)

    @source_and_keywords_of(LabelOptions)
    def label(self, source: Any = None, **options: Any) -> Path | None:
        """Pick the images that are most worth labelling, and write them with this model's labels for a drawing tool.

        Args:
            source: Images or videos, as `predict` takes them. None with `suspects=True`.

        Returns:
            The folder that was written, or None if `suspects=True` found none.

        Raises:
            UsageError: An option is unknown or invalid, or the format cannot hold the task's labels.
            DataError: The source or `data` cannot be read.

        Example:
            >>> model.label("photos/", format="cvat", count=100, data="data.yaml")
        """
        from lookonce.labeling.launch import label

        parsed = LabelOptions.parse(self._given(LabelOptions, options, data=self._data))
        with verbosity(parsed.verbose):
            return label(self._named_engines(), self.ckpt_path, source, parsed)

    @keywords_of(TrainOptions)
    def train(self, **options: Any) -> "TaskMetrics":
        """Train on `data`, which needs PyTorch. Afterwards this object holds the best weights.

        Returns:
            The validation metrics of the best weights, as from `val`. Their `save_dir` is the run's folder.

        Raises:
            UsageError: An option is unknown, or its value is invalid.
            DataError: The dataset cannot be read.
            TrainingError: The run cannot continue.

        Example:
            >>> model.train(data="data.yaml", epochs=50, imgsz=320)
        """
        started = time.monotonic()
        given = TrainOptions.typed(self._given(TrainOptions, options))
        require_torch("Training")
        from lookonce.training.launch import train

        def remember_run(trainer: Any) -> None:
            self._latest_run = trainer.save_dir  # so that `resume=True` after an interruption means this run

        callbacks = self._callbacks | {"on_train_start": [remember_run, *self._callbacks["on_train_start"]]}
        with verbosity(given.get("verbose", True)):
            self.trainer = train(self.weights, self._latest_run or self.ckpt_path, given, callbacks, started)
        self._set_model(self.trainer.best_weights, self.trainer.best)
        self._data = self.trainer.args.data
        self.metrics = cast("TaskMetrics", self.trainer.final_metrics)
        return self.metrics

    @keywords_of(ExportOptions)
    def export(self, format: str | None = None, **options: Any) -> str:
        """Write the model for another runtime, beside its weights, after checking that its outputs agree with theirs.

        Args:
            format: "onnx" if not given, "openvino", "torchscript", "ncnn" or "tflite".

        Returns:
            The path of the exported file or folder.

        Raises:
            UsageError: An option is unknown or invalid, or the format does not support it.
            LookonceError: A package that the format needs is missing, or the outputs do not agree.

        Example:
            >>> model.export("openvino", int8=True, data="data.yaml")
        """
        from lookonce.export.exporting import export

        named = {} if format is None else {"format": format}
        parsed = ExportOptions.parse(self._given(ExportOptions, named | options, data=self._data))
        with verbosity(parsed.verbose):
            return str(export(self.weights, self.ckpt_path, parsed))

    @keywords_of(OptimizeOptions)
    def optimize(
        self,
        data: AnyPath | None = None,
        source: AnyPath | None = None,
        classes: str | int | Iterable[str | int] | None = None,
        max_drop: float = OptimizeOptions.max_drop,
        time: float | None = None,
        distill_model: AnyPath | None = None,
        **options: Any,
    ) -> str:
        """Search for the fastest form of this model on this machine's CPU that loses at most `max_drop` points.

        It prunes, shrinks the input and quantises, and trains in between, which needs PyTorch. This model and its file
        stay as they are. After `train`, `data` defaults to the dataset that it trained on.

        Returns:
            The path of the fastest model, which runs without PyTorch; or of this one, if nothing faster fits.

        Raises:
            UsageError: An option is unknown or invalid, or there is neither `data` nor `source`.
            DataError: The images cannot be read, or are too few to judge a model on.

        Example:
            >>> fast = YOLO(model.optimize(data="data.yaml", max_drop=1.0))
            >>> door = YOLO(YOLO("yolov8n.pt").optimize(source="door.mp4", classes=["person", "car"]))
        """
        named = {"data": data, "source": source, "classes": classes, "time": time, "distill_model": distill_model}
        if data is None and source is None and not options.get("resume"):
            named["data"] = self._data
        options |= {name: value for name, value in named.items() if value is not None} | {"max_drop": max_drop}
        given = OptimizeOptions.typed(self._given(OptimizeOptions, options))
        require_torch("optimize")
        from lookonce.optimize.launch import optimize

        with verbosity(given.get("verbose", True)):
            return str(optimize(self.weights, self.ckpt_path, OptimizeOptions(**given)))

    @keywords_of(ServeOptions)
    def serve(self, **options: Any) -> None:
        """Answer requests over HTTP, until SIGTERM or Ctrl-C. This needs the `serve` extra.

        Raises:
            UsageError: An option is unknown, or its value is invalid.
            LookonceError: The extra is not installed, or the port cannot be had.

        Example:
            >>> model.serve(port=8000, conf=0.4)
        """
        parsed = ServeOptions.parse(self._given(ServeOptions, options))
        from lookonce.serve.server import serve

        serve(self._named_engines(), self.ckpt_path.stem, parsed)

    def info(self, detailed: bool = True, verbose: bool = True, imgsz: int | None = None) -> Summary:
        """Print each layer with its output's shape, its parameters and its GFLOPs.

        Args:
            detailed: Print the table of layers, and not only the totals.
            verbose: Print anything at all.
            imgsz: The side of the square input; the weights' training size if not given.

        Returns:
            The summary, with `parameters`, `gigaflops` and `table`.

        Example:
            >>> model.info(verbose=False).parameters
        """
        side = InfoOptions.parse({"imgsz": imgsz}).imgsz or self.weights.image_size
        side = round_up(side, self.weights.largest_stride)
        summary = summarise(self.weights.graph, (side, side))
        if verbose:
            totals = f"{summary.parameters:,} parameters, {summary.gigaflops:.1f} GFLOPs at {side}×{side}"
            if detailed:
                print_result(f"{summary.table}\n")
            print_result(f"{self.ckpt_path.name}: {len(self.names)} classes, {totals}")
        return summary

    def load(self, weights: AnyPath) -> Self:
        """Copy the tensors of a checkpoint whose names and shapes fit this model.

        Args:
            weights: A `.pt` checkpoint or a `.safetensors` file.

        Returns:
            This model.

        Raises:
            LookonceError: The file is missing or damaged, or almost none of its tensors fit.

        Example:
            >>> model = YOLO("yolo11n-seg.yaml").load("yolo11n.pt")
        """
        self._set_model(self.weights.with_tensors_of(load_weights(weights)[0]), self.ckpt_path)
        return self

    def save(self, filename: AnyPath = "saved_model.pt") -> Path:
        """Write the weights, as a checkpoint that ultralytics loads too or as a safetensors file.

        Args:
            filename: A `.pt` or a `.safetensors` file, which is replaced. Any other name gets `.safetensors` added.

        Returns:
            The path that was written.

        Example:
            >>> model.save("model.pt")
        """
        return save_model(self.weights, filename)

    def tune(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise an error that says what to use in place of ultralytics' search for hyperparameters."""
        raise NotHereError("tune")

    def benchmark(self, *arguments: Any, **options: Any) -> NoReturn:
        """Raise an error that names the command `lookonce benchmark`."""
        raise NotHereError("benchmark")

    def add_callback(self, event: str, function: Callable[[Any], object]) -> None:
        """Register a function to be called at an event of training.

        Args:
            event: The event's name, such as "on_train_start", "on_fit_epoch_end" or "on_train_end".
            function: Called with the trainer.

        Raises:
            UsageError: There is no such event. The message lists them all.

        Example:
            >>> model.add_callback("on_fit_epoch_end", lambda trainer: print(trainer.metrics))
        """
        if event not in EVENTS:
            hint = did_you_mean(event, EVENTS)
            raise UsageError(f"There is no event '{event}'.{hint} The events are {', '.join(EVENTS)}.")
        self._callbacks[event].append(function)
