"""What a run prints."""

from datetime import timedelta

from lookonce.geometry.types import Shape
from lookonce.support.console import notice, plural
from lookonce.training.job import Job
from lookonce.training.ranks import Ranks

_COLUMNS = {
    "train/box_loss": "box loss",
    "train/cls_loss": "cls loss",
    "train/dfl_loss": "dfl loss",
    "metrics/precision(B)": "precision",
    "metrics/recall(B)": "recall",
    "metrics/mAP50(B)": "mAP50",
    "metrics/mAP50-95(B)": "mAP50-95",
}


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
    images, classes = plural(len(data.train), "image"), plural(len(data.names), "class")
    notice(
        f"Training on {images} of {classes}, validating on {len(data.val):,}: "
        f"{length}, batch {options.batch}, {canvas[1]}×{canvas[0]} pixels.\n"
        f"On {ranks.device} in {precision}, with {processes}{plural(ranks.threads, 'thread')}. Saving to {job.folder}\n"
        f"Recipe ({options.recipe}): {chosen}"
    )
    if job.best.score is not None:
        notice(f"To beat: mAP50-95 {job.best.score:.3f}, of {_origin(job.best.epoch)}.")
    print(f"{'epoch':>9}{'seconds':>9}" + "".join(f"{title:>11}" for title in _COLUMNS.values()), flush=True)


def status(loss: float, seconds_left: float) -> str:
    return f"loss {loss:.2f}, whole run {timedelta(seconds=round(seconds_left))} left"


def print_epoch(row: dict[str, float], most_epochs: int | None, improved: bool) -> None:
    epoch = f"{row['epoch']:.0f}" + (f"/{most_epochs}" if most_epochs else "")
    cells = "".join(f"{row[column]:11.3f}" if column in row else " " * 11 for column in _COLUMNS)
    print(f"{epoch:>9}{row['time']:9.0f}{cells}{'  best' * improved}".rstrip(), flush=True)


def conclude(table: str, best_epoch: int | None, path: object) -> None:
    print(f"\n{table}")
    notice(f"The best weights are those of {_origin(best_epoch)}: {path}")


def _origin(epoch: int | None) -> str:
    return f"epoch {epoch}" if epoch else "the start"
