"""Saves one call's results: annotated images and videos, labels and crops."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from lookonce.geometry.types import Array
from lookonce.media.loaded import FrameInfo
from lookonce.media.output import write_image
from lookonce.media.recording import Recording
from lookonce.media.sources import Input
from lookonce.options.modes import ImageOptions, PredictOptions
from lookonce.prediction.outputs import OutputFolders, labels_path
from lookonce.results.result import Result


def annotate(result: Result, options: ImageOptions) -> Array:
    """Draw a result as the options say, and return the BGR image."""
    return result.plot(options.show_conf, options.line_width, labels=options.show_labels, boxes=options.show_boxes)


@dataclass
class _Video:
    target: Path
    recording: Recording | None = None


class Saver:
    """Saves results, which must come in their order and from one thread at a time."""

    def __init__(self, folders: OutputFolders, options: PredictOptions, task: str) -> None:
        self._folders, self._options, self._task = folders, options, task
        self._videos: dict[str, _Video] = {}
        self.is_needed = options.save or options.save_frames or options.save_txt or options.save_crop
        self.folder: Path | None = None

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the run folder for a call. At its end the videos are finished, and then the folder is unlocked."""
        with self._folders.in_use(), closing(self):
            yield

    def save(self, source: Input, result: Result) -> Result:
        """Write the files that the options ask for, and return the result with its `save_dir` set."""
        if not self.is_needed:
            return result
        options = self._options
        frame_info = source.image.frame_info if source.image else None
        image = annotate(result, options) if options.save or (frame_info and options.save_frames) else None
        if frame_info is None:
            target = image_path = self._folders.image_path(source.name, options, self._task, reuse_name=source.is_file)
        else:
            video = self._video(source.name, frame_info)
            target = video.target.with_name(f"{video.target.stem}_{frame_info.number}.jpg")
            image_path = target.parent / f"{video.target.stem}_frames" / f"{frame_info.number}.jpg"
            if image is not None and options.save:
                video.recording = video.recording or Recording(video.target, result.orig_shape, frame_info)
                video.recording.add(image, frame_info)
        self.folder = target.parent
        result.save_dir = str(target.parent)
        if options.save_txt:
            labels_path(target).unlink(missing_ok=True)  # `save_txt` appends
            result.save_txt(labels_path(target), options.save_conf)
        if options.save_crop:
            result.save_crop(target.parent / "crops", target.name)
        # The image comes last: without its label file, it would say that nothing was found.
        if image is not None and (frame_info is None or options.save_frames):
            write_image(image_path, image)
        return result

    def _video(self, name: str, frame_info: FrameInfo) -> _Video:
        if frame_info.begins_a_file:  # files come one after the other
            self.close()
        if name not in self._videos:
            stem = self._folders.stream(name, "images", self._options, self._task, is_live=frame_info.is_live)
            self._videos[name] = _Video(Path(f"{stem}.mp4"))
        return self._videos[name]

    def close(self, is_whole: bool = True) -> None:
        """Finish the open videos, and mark them as partial unless `is_whole`."""
        videos, self._videos = self._videos, {}
        with ExitStack() as stack:
            for video in videos.values():
                if video.recording:
                    stack.callback(video.recording.close, is_whole)
