"""Runs the predict mode: reads a source, and yields, prints and saves its results."""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.geometry.instances import Instances
from lookonce.media.sources import Input, Source, open_source
from lookonce.media.windows import show_image
from lookonce.options.modes import PredictOptions
from lookonce.prediction.outputs import OutputFolders
from lookonce.prediction.pipeline import Memory, Pipeline
from lookonce.prediction.predictor import Prediction, Unreadable
from lookonce.prediction.saving import Saver, annotate
from lookonce.results.result import Result
from lookonce.support.console import notice, plural, print_result, verbosity, warn
from lookonce.support.threads import map_ahead

KEPT_LIVE_RESULTS = 32


class Stage:
    """Turns a prediction into its result. Tracking overrides this to assign ids."""

    def __call__(self, prediction: Prediction[Input], result_of: Callable[[Instances], Result]) -> Result:
        return result_of(prediction.objects)

    def mark_partial(self) -> None:
        """Mark the unfinished files as partial, after a write has failed."""

    def close(self) -> None:
        """Finish the files, at the end of a call."""


class ResultStream(Iterator[Result]):
    """An iterator over results in the source's order, which `stream=True` returns.

    Files are processed a few ahead of the result that is asked for.

    Attributes:
        unreadable: The errors of the files in a folder, a pattern or a `.txt` list that were skipped so far.

    Example:
        >>> results = model.predict("photos/", stream=True)
        >>> counts = [len(result) for result in results]
        >>> results.unreadable
    """

    def __init__(
        self,
        engines: Engines,
        source: Any,
        options: PredictOptions,
        folders: OutputFolders,
        memory: Memory,
        stage: Stage | None = None,
    ) -> None:
        opened = open_source(source, options.vid_stride, options.stream_buffer, options.batch)
        pipeline = Pipeline(engines, opened, options, memory)
        names = dict(enumerate(engines.model.names))
        run = _Run(pipeline, opened, names, options, Saver(folders, options, engines.model.task), stage or Stage())
        self.unreadable = run.unreadable  # the errors of the files that were skipped
        # The generator must not refer to `self`, or an abandoned stream would keep its threads until a collection.
        self._results = run.results()
        self._is_live, self._verbose = opened.live is not None, options.verbose

    def __next__(self) -> Result:
        with verbosity(self._verbose):
            return next(self._results)

    def close(self) -> None:
        """Stop early: finish the saved files, and release the source, the threads and the run folder."""
        self._results.close()

    def collected(self) -> list[Result]:
        """Collect the results in bounded memory: a video's without their frames, and only a live source's latest."""
        kept: deque[Result] = deque(maxlen=KEPT_LIVE_RESULTS if self._is_live else None)
        if self._is_live and self._verbose:
            notice(
                f"A live source has no end. This call runs until Ctrl-C, and returns the latest {KEPT_LIVE_RESULTS} "
                "results. To get each as it comes, pass stream=True."
            )
        try:
            with closing(self):
                for result in self:
                    result.release_pixels()
                    kept.append(result)
        except KeyboardInterrupt:
            if not self._is_live:
                raise
        except DataError as error:
            error.results = list(kept)
            raise
        return list(kept)


class _Run:
    """The state of one call, apart from its `ResultStream`."""

    def __init__(
        self,
        pipeline: Pipeline,
        source: Source,
        names: dict[int, str],
        options: PredictOptions,
        saver: Saver,
        stage: Stage,
    ) -> None:
        self._pipeline, self._predictor, self._source, self._names = pipeline, pipeline.predictor, source, names
        self._options, self._saver, self._stage = options, saver, stage
        self.unreadable: list[DataError] = []

    def results(self) -> Generator[Result]:
        saver, options = self._saver, self._options
        done = 0
        # A frame of a live source or an iterator must not wait for the next one.
        may_work_ahead = not (self._source.live or self._source.batches)
        workers = 1 if saver.is_needed and self._predictor.overlapped and may_work_ahead else 0
        unsaved = self._unsaved_results()
        with (
            saver.opened(),
            self._marking_partial_files(),
            closing(self._stage),
            self._summing_work() as add_work,
            closing(unsaved),
            closing(map_ahead(lambda entry: saver.save(*entry), unsaved, workers)) as saved,
        ):
            for done, result in enumerate(saved, start=1):
                add_work(result.speed.get("share", 1.0))
                if options.verbose:
                    print_result(self._line(done, result))
                goes_on = not options.show or self._show(result)
                yield result
                if not goes_on:
                    break
        if self.unreadable and not done:
            raise DataError(f"None of the {plural(len(self.unreadable), 'file')} could be read. The causes are above.")
        if saver.folder and options.verbose:
            notice(f"Results are in {saver.folder}")

    @contextmanager
    def _summing_work(self) -> Iterator[Callable[[float], None]]:
        """Yield a function that takes each frame's share of the work. With `motion`, tell their mean at the end."""
        frames, work = 0, 0.0

        def add(share: float) -> None:
            nonlocal frames, work
            frames, work = frames + 1, work + share

        try:
            yield add
        finally:
            if self._options.motion and self._options.verbose and frames > 1:
                notice(f"With motion, the network did {work / frames:.0%} of the work of {frames:,} whole frames.")

    def _show(self, result: Result) -> bool:
        """Show a result in a window, and say whether the user wants more."""
        title, milliseconds = ("lookonce", 500) if result.frame is None else (result.path, 1)
        return show_image(annotate(result, self._options), title, milliseconds)

    @contextmanager
    def _marking_partial_files(self) -> Iterator[None]:
        """Mark the unfinished files as partial if a write fails, since they all end early then."""
        try:
            yield
        except Exception as error:
            cause = error.__cause__ or error
            if isinstance(cause, OSError) and not isinstance(error, DataError | ConnectionError):
                self._saver.close(is_whole=False)
                self._stage.mark_partial()
            raise

    def _unsaved_results(self) -> Generator[tuple[Input, Result]]:
        for outcome in self._pipeline.outcomes():
            if not isinstance(outcome, Unreadable):
                yield outcome.item, self._result(outcome)
            elif outcome.item.found:
                warn(f"Skipped {outcome.error}")
                self.unreadable.append(outcome.error)
            else:
                raise outcome.error

    def _result(self, prediction: Prediction[Input]) -> Result:
        image, skeleton = prediction.image, self._predictor.model.skeleton
        return self._stage(prediction, lambda objects: Result(image, objects, self._names, prediction.speed, skeleton))

    def _line(self, done: int, result: Result) -> str:
        """Format the line that is printed for a result."""
        if result.frame is None:
            place = str(done + len(self.unreadable))
            if self._source.count:
                place += f"/{self._source.count}"
        else:
            place = f"frame {result.frame}"
            if result.dropped:
                place += f", {result.dropped} dropped,"
        share = f", {result.speed['share']:.0%} of the frame" if self._options.motion else ""
        return f"{place} {result.path}: {result.verbose()} ({result.speed['inference']:.0f} ms{share})"
