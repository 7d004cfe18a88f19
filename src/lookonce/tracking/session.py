"""The track mode: the stage of prediction that sends each frame to the tracker of its stream."""

from collections.abc import Callable
from pathlib import Path

from lookonce.geometry.instances import Instances
from lookonce.media.sources import Input
from lookonce.options.modes import TrackOptions
from lookonce.prediction.outputs import OutputFolders
from lookonce.prediction.predictor import Prediction
from lookonce.prediction.stream import Stage
from lookonce.results.result import Result
from lookonce.support.console import format_table
from lookonce.tracking.settings import read_settings
from lookonce.tracking.stream import TrackedStream
from lookonce.tracking.tracker import Tracker


class TrackingSession(Stage):
    """Tracks the predictions of one `track` call, or of several with `persist=True`.

    Each video and each live source is a stream of its own. Still images and arrays are the frames of one more.
    """

    def __init__(self, options: TrackOptions, folders: OutputFolders, task: str) -> None:
        self._options = options
        self._folders = folders
        self._task = task
        self._settings = read_settings(options.tracker, options.given_conf)
        self._streams: dict[str | None, TrackedStream] = {}
        self._latest: TrackedStream | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # a copy of a model starts its own tracks

    def continued(self, options: TrackOptions) -> "TrackingSession":
        """Return the session for a call with `persist=True`: this one, unless the tracker has changed.

        Counts start anew where the line or the zone has changed.
        """
        if options.tracker != self._options.tracker:
            self.finish()
            return TrackingSession(options, self._folders, self._task)
        if options.given_conf != self._options.given_conf:
            self._settings = read_settings(options.tracker, options.given_conf)
            for stream in self._streams.values():
                stream.tracker.settings = self._settings
        self._options = options
        return self

    def __call__(self, prediction: Prediction[Input], result_of: Callable[[Instances], Result]) -> Result:
        """Track one frame's objects, and return its result."""
        image = prediction.image
        options = self._options
        frame_info = image.frame_info
        key = image.name if frame_info else None
        is_live = bool(frame_info and frame_info.is_live)
        if frame_info and frame_info.begins_a_file:  # of the files before it, only the counts are still needed
            self.finish(files_only=True)
            self._streams = {name: old for name, old in self._streams.items() if name != key and old.is_still_needed}
        if key not in self._streams:
            name = key or (str(Path(image.name).parent) if prediction.item.found else "frames")
            self._streams[key] = TrackedStream(name, Tracker(self._settings), is_file=key is not None and not is_live)
        stream = self._latest = self._streams[key]
        if stream.counted_at != (options.line, options.zone) or (options.save_mot and stream.stem is None):
            stem = self._folders.stream(stream.name, "records", options, self._task, is_live=is_live)
            stream.begin_records(options, stem, image.shape)
        objects = stream.follow(image, prediction.objects)
        result = result_of(objects)
        stream.record(objects, result, options)
        return result

    def close(self) -> None:
        self.finish(files_only=self._options.persist)

    def finish(self, *, files_only: bool = False) -> None:
        """Write the visits that are still going on. After the last call with `persist=True`, call this yourself."""
        for stream in self._streams.values():
            if stream.is_file or not files_only:
                stream.finish()

    def mark_partial(self) -> None:
        """Mark the files of the streams that a failure has cut short."""
        for key, stream in self._streams.items():
            is_live = key is not None and not stream.is_file
            if is_live or stream is self._latest:
                stream.mark_partial()

    def counts_table(self) -> str:
        """Format the totals of all streams as a table, or return "" if nothing is counted."""
        rows = [(stream.name, *row) for stream in self._streams.values() for row in stream.count_rows[1:]]
        titles = next((stream.count_rows[0] for stream in self._streams.values() if stream.count_rows), None)
        return format_table(("source", *titles), rows, left=2 + titles.index("class")) if titles else ""
