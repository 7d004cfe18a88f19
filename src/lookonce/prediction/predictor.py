"""Takes images through the letterbox, an engine, decoding and NMS, for predict, val and training alike."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

import cv2

from lookonce.datasets.class_names import class_numbers
from lookonce.engines.engine import DeviceEngine
from lookonce.engines.registry import ENGINES
from lookonce.engines.selection import Engines, choose_engine
from lookonce.errors import DataError, UsageError
from lookonce.geometry.candidates import Candidates, Selection
from lookonce.geometry.instances import Instances
from lookonce.geometry.letterbox import Letterbox, round_up
from lookonce.geometry.types import Array, Shape
from lookonce.media.loaded import LoadedImage
from lookonce.options.modes import InferenceOptions
from lookonce.prediction.augmenting import Augmenting
from lookonce.prediction.thresholds import class_thresholds
from lookonce.prediction.tiling import Tiling, TimedObjects, View, input_sides, tile_side
from lookonce.support.threads import GlobalSetting, in_groups, map_ahead
from lookonce.tasks import task_named

DEFAULT_MAX_OBJECTS = 300
_MAX_READERS = 8
_GROUP_IMAGES, _GROUP_PIXELS = 16, 640 * 640  # the most in a group of small inputs
_GROUP_BYTES = 16 << 20  # of the original images, which their predictions keep
_GROUPS_A_STREAM = 8  # with fewer, the other streams would wait long for the last one
OPENCV_THREADS = GlobalSetting(cv2.getNumThreads, cv2.setNumThreads)

Item = TypeVar("Item")
Reader = Callable[[Item], LoadedImage]


@dataclass(frozen=True)
class Prediction(Generic[Item]):
    """The objects found in an item's image, in the pixels of the original image."""

    item: Item
    image: LoadedImage
    objects: Instances
    speed: dict[str, float]  # milliseconds


@dataclass(frozen=True)
class Unreadable(Generic[Item]):
    """An item whose image could not be read."""

    item: Item
    error: DataError


@dataclass(frozen=True)
class _Prepared(Generic[Item]):
    """An image that is ready for the engine, with the time that preparing it took."""

    item: Item
    image: LoadedImage
    letterbox: Letterbox
    pixels: Array
    seconds: float


def _in_light_groups(
    prepared: Iterable[_Prepared[Item] | Unreadable[Item]], size: int
) -> Iterator[list[_Prepared[Item] | Unreadable[Item]]]:
    """Yield groups of `size` images, or of fewer where the originals are large."""
    group, held = [], 0
    for entry in prepared:
        group.append(entry)
        held += entry.image.pixels.nbytes if isinstance(entry, _Prepared) else 0
        if len(group) == size or held >= _GROUP_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group


def _selection_for(options: InferenceOptions, names: Sequence[str], multi_label: bool) -> Selection:
    """Gather the options that decide which objects are kept."""
    if isinstance(options.conf, dict):
        by_class = class_thresholds(options.conf, names, default=cast(float, type(options).conf))
        lowest = min(by_class)
    else:
        by_class = None
        lowest = options.conf
    limit = options.max_det or DEFAULT_MAX_OBJECTS
    classes = None if options.classes is None else class_numbers(options.classes, names)
    return Selection(lowest, options.iou, limit, classes, options.agnostic_nms, multi_label, by_class)


class Predictor:
    """Predicts with one model and one set of options.

    `image_count` is the number of images at hand, or None if it is unknown, and decides how the threads are shared.
    With `multi_label`, as in validation, an anchor point may give an object for each class. `widen` changes the
    selection that the options ask for. As `one_of_many` that run side by side, it takes one inference stream and no
    threads of its own.
    """

    def __init__(
        self,
        engines: Engines,
        options: InferenceOptions,
        image_count: int | None,
        *,
        multi_label: bool = False,
        widen: Callable[[Selection], Selection] | None = None,
        one_of_many: bool = False,
    ) -> None:
        model = engines.model
        self.selection = _selection_for(options, model.names, multi_label)
        self.model = model
        self.task = task_named(model.task)
        tile = tile_side(model, options.tile)
        if options.augment and (tile or not self.task.measures):
            raise UsageError("augment merges the objects of whole images. It does not go with tile or a classifier.")
        image_count = None if tile or options.augment else image_count
        self.settings = choose_engine(model, options, None if one_of_many else image_count)
        self.engines, self._options = engines, options
        self._stride = model.largest_stride
        sides = input_sides(model, options.imgsz, tile)
        self.size: Shape = (round_up(sides[0], self._stride), round_up(sides[-1], self._stride))
        if not model.is_dynamic:
            if options.imgsz and self.size != model.size and sides != model.size:
                raise UsageError(
                    f"This model was exported for imgsz={model.size[0]},{model.size[1]} only. Leave out imgsz, "
                    "or export it again with that size or with dynamic=True."
                )
            self.size = model.size
        self._rectangular = options.rect and model.is_dynamic
        gpu_engine = engines.get(self.settings) if self.settings.device.startswith("cuda") else None
        self._device_engine = gpu_engine if isinstance(gpu_engine, DeviceEngine) else None  # which letterboxes itself
        if self.settings.one_to_one:
            self.selection = self.selection.without_nms()
        self.asked, self.asked_limit = self.selection, options.max_det if tile else self.selection.max_det
        if widen:
            self.selection = widen(self.selection)
        self.views: Tiling | Augmenting | None = None  # where an image is run more than once
        framing = self.size, self._stride, self._rectangular
        if tile:
            self.views = Tiling(tile, *framing, self.selection, None if widen else options.max_det)
        elif options.augment:
            self.views = Augmenting(*framing, self.selection, options.iou, mirrors=not self.task.columns)
        # Threads cost more than they give for one image, and `threads=1` means one.
        self.overlapped = image_count != 1 and self.settings.threads > 1 and not one_of_many
        # On a small input, the calls around the network cost as much as it does. The images of a group share them.
        self._together = 1
        if image_count and model.batch == 1 and not ENGINES[self.settings.name].batches:
            fair_share = image_count // (_GROUPS_A_STREAM * self.settings.streams)
            self._together = min(_GROUP_IMAGES, _GROUP_PIXELS // (self.size[0] * self.size[1]), fair_share)

    def run(self, items: Iterable[Item], read: Reader[Item]) -> Generator[Prediction[Item] | Unreadable[Item]]:
        """Predict on the image that `read` gives for each item, and yield the outcomes in order."""
        if self.views:
            return self._run_views(items, read, self.views)

        def read_and_fit(item: Item) -> tuple[LoadedImage, Letterbox]:
            image = read(item)
            return image, self.letterbox(image.shape)

        return self._run(items, read_and_fit)

    def letterbox(self, shape: Shape) -> Letterbox:
        """Fit a whole image of this shape to the network's input."""
        return self.task.framing.fit(shape, self.size, self._stride, rectangular=self._rectangular)

    def detect(self, pixels: Array, letterbox: Letterbox) -> TimedObjects:
        """Predict on one input, height × width × 3 RGB bytes, in the caller's thread."""
        engine, started = self.engines.get(self.settings), time.perf_counter()
        [candidates] = engine.run([pixels], self.selection.conf)
        return self._decoded(candidates, letterbox, 0, time.perf_counter() - started)

    def own_threads(self) -> AbstractContextManager[None]:
        """Keep OpenCV from adding threads of its own, for a block, if the user has said how many there are."""
        return OPENCV_THREADS.borrowed(0) if self._options.threads else nullcontext()

    def _run_views(
        self, items: Iterable[Item], read: Reader[Item], method: Tiling | Augmenting
    ) -> Generator[Prediction[Item] | Unreadable[Item]]:
        """Predict on each image's views in parallel, one image at a time, since two may not fit in memory."""

        def read_view(view: View) -> tuple[LoadedImage, Letterbox]:
            pixels, letterbox = view
            return LoadedImage("", pixels, letterbox.original), letterbox

        def predict_views(views: Iterable[View]) -> Iterator[TimedObjects]:
            for outcome in self._run(views, read_view):
                assert isinstance(outcome, Prediction)
                yield outcome.objects, outcome.speed

        def predict(item: Item) -> Prediction[Item] | Unreadable[Item]:
            try:
                image = read(item)
            except DataError as error:
                return Unreadable(item, error)
            return Prediction(item, image, *method.predict(image.pixels, predict_views))

        yield from map(predict, items)

    def _run(
        self, items: Iterable[Item], read_and_fit: Callable[[Item], tuple[LoadedImage, Letterbox]]
    ) -> Generator[Prediction[Item] | Unreadable[Item]]:
        takes_any_batch = ENGINES[self.settings.name].batches and self.model.is_dynamic
        batch = self._options.batch if takes_any_batch else self.model.batch

        def prepare(item: Item) -> _Prepared[Item] | Unreadable[Item]:
            started = time.perf_counter()
            try:
                image, letterbox = read_and_fit(item)
            except DataError as error:
                return Unreadable(item, error)
            pixels = image.pixels if self._device_engine else letterbox.apply(image.pixels)
            return _Prepared(item, image, letterbox, pixels, time.perf_counter() - started)

        def read_ahead() -> Generator[list[Prediction[Item] | Unreadable[Item]]]:
            readers = min(self.settings.threads - 1, _MAX_READERS) if self.overlapped else 0
            with closing(map_ahead(prepare, items, readers)) as prepared:
                yield from map(self._infer, in_groups(prepared, batch))

        def small_inputs_together() -> Generator[list[Prediction[Item] | Unreadable[Item]]]:
            with closing(map_ahead(prepare, items, workers, spare=3)) as prepared:
                yield from map_ahead(self._infer, _in_light_groups(prepared, self._together), workers, spare=2)

        streams = self.settings.streams
        workers = streams if streams > 1 and self.overlapped else 0
        if self._together > 1:
            groups = small_inputs_together()
        elif workers:
            # Each inference stream takes an image from its file to its objects, so while one reads, the others infer.
            groups = map_ahead(lambda item: self._infer([prepare(item)]), items, workers, spare=3)
        else:
            groups = read_ahead()
        with self.own_threads(), closing(groups):
            for group in groups:
                yield from group

    def _infer(self, group: list[_Prepared[Item] | Unreadable[Item]]) -> list[Prediction[Item] | Unreadable[Item]]:
        """Run one batch through the engine and decode it. Unreadable items keep their places."""
        ready = [entry for entry in group if isinstance(entry, _Prepared)]
        images = [entry.pixels for entry in ready]
        engine = self.engines.get(self.settings)
        started = time.perf_counter()
        if self._device_engine:
            letterboxes = [entry.letterbox for entry in ready]
            candidates = iter(self._device_engine.letterbox_and_run(images, letterboxes, self.selection.conf))
        else:
            candidates = iter(engine.run(images, self.selection.conf))
        inference = (time.perf_counter() - started) / max(len(images), 1)

        def finish(entry: _Prepared[Item]) -> Prediction[Item]:
            found = self._decoded(next(candidates), entry.letterbox, entry.seconds, inference)
            return Prediction(entry.item, entry.image, *found)

        return [finish(entry) if isinstance(entry, _Prepared) else entry for entry in group]

    def _decoded(
        self, candidates: Candidates, letterbox: Letterbox, preprocess: float, inference: float
    ) -> TimedObjects:
        """Decode one image's candidates. The times of the earlier steps are in seconds."""
        started = time.perf_counter()
        objects = self.task.decode(candidates, self.selection, letterbox)
        seconds = {"preprocess": preprocess, "inference": inference, "postprocess": time.perf_counter() - started}
        return objects, {part: 1000 * value for part, value in seconds.items()}
