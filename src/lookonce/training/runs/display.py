"""What a run prints."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from lookonce.geometry.types import Shape
from lookonce.report.writing import PAGE
from lookonce.support.console import notice, plural
from lookonce.tasks import task_named
from lookonce.training.distributed.ranks import Ranks
from lookonce.training.job import Job


def announce(job: Job, ranks: Ranks, canvas: Shape, precision: str) -> None:
    options, data = job.options, job.data
    length = (
        f"about {job.planned_epochs} epochs in {options.time:g} hours"
        if options.time
        else plural(job.planned_epochs, "epoch")
    )
    processes = f"{plural(ranks.count, 'process')} of " if ranks.count > 1 else ""
    chosen = " ".join(
        f"{name}={value:.3g}" if type(value) is float else f"{name}={value}" for name, value in vars(job.recipe).items()
    )
    images, classes = plural(len(data.train), "tile" if options.tile else "image"), plural(len(data.names), "class")
    notice(
        f"Training on {images} of {classes}, validating on {len(data.val):,}: "
        f"{length}, batch {options.batch}, {canvas[1]}×{canvas[0]} pixels.\n"
        f"On {ranks.device} in {precision}, with {processes}{plural(ranks.threads, 'thread')}. Saving to {job.folder}\n"
        f"Recipe ({options.recipe}): {chosen}"
    )
    if (peak := job.peak or job.best).score is not None:
        notice(f"To beat: a score of {peak.score:.3f}, of {_origin(peak.epoch)}.")


def status(loss: float, seconds_left: float) -> str:
    return f"loss {loss:.2f}, whole run {timedelta(seconds=round(seconds_left))} left"


class EpochTable:
    def __init__(self, job: Job, loss_names: Sequence[str]) -> None:
        self._most_epochs, measures = job.schedule.most_epochs, task_named(job.weights.task).measures
        self._columns = {f"train/{name}": name.replace("_", " ") for name in loss_names}
        if len(measures) == 1:
            self._columns |= {f"metrics/{name}(B)": name for name in ("precision", "recall", "mAP50", "mAP50-95")}
        elif measures:
            self._columns |= {f"metrics/mAP50-95({measure.letter})": f"{measure.name} mAP" for measure in measures}
        else:
            self._columns |= {f"metrics/accuracy_top{top}": f"top-{top}" for top in (1, 5)}

    def print_header(self) -> None:
        print(f"{'epoch':>9}{'seconds':>9}" + "".join(f"{title:>11}" for title in self._columns.values()), flush=True)

    def print_epoch(self, row: dict[str, float], improved: bool) -> None:
        epoch = f"{row['epoch']:.0f}" + (f"/{self._most_epochs}" if self._most_epochs else "")
        cells = "".join(f"{row[column]:11.3f}" if column in row else " " * 11 for column in self._columns)
        print(f"{epoch:>9}{row['time']:9.0f}{cells}{'  best' * improved}".rstrip(), flush=True)


def conclude(table: str, best_epoch: int | None, path: Path, has_report: bool) -> None:
    print(f"\n{table}")
    notice(f"The best weights are those of {_origin(best_epoch)}: {path}")
    if has_report:
        notice(f"What is wrong, and what to try: {path.parents[1] / PAGE}")


def _origin(epoch: int | None) -> str:
    return f"epoch {epoch}" if epoch else "the start"
