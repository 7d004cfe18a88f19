"""From a saved run to the job that continues it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lookonce.checkpoints.loading import load_weights
from lookonce.checkpoints.merging import single_head
from lookonce.checkpoints.storage import read_weights
from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import name_key
from lookonce.errors import DataError, MissingFileError, UsageError
from lookonce.options.train import TrainOptions
from lookonce.support.console import notice
from lookonce.support.files import all_exist
from lookonce.training.data.splits import read_training_data
from lookonce.training.job import Job
from lookonce.training.progress import Progress
from lookonce.training.ranks import Ranks
from lookonce.training.recipe import with_options
from lookonce.training.runs.folder import RunFolder, SavedRun
from lookonce.training.setup.keep_classes import with_new_classes
from lookonce.training.setup.preparation import (
    batch_size,
    check_freeze,
    fitted_to_task,
    in_class_order,
    input_size,
    planned_epochs,
    starting_metrics,
    with_tiles,
)

# These describe a machine or a call, so a resumed run takes them anew.
_NOT_RESUMED = ("device", "threads", "workers", "resume", "project", "name", "exist_ok", "verbose", "log")
# A resumed run's optimiser and place in the data would make no sense under other values of these.
_FIXED = (
    "optimizer",
    "recipe",
    "classes",
    "single_cls",
    "pretrained",
    "cls_remap",
    "tile",
    "keep_classes",
    "distill_model",
)


def resumed_job(path: Path, given: dict[str, Any], ranks: Ranks, rank_count: int) -> Job:
    """Read the run at `path` and its data, and apply the options that the user has `given` this time."""
    folder = RunFolder.holding(path)
    saved = folder.read_checkpoint()
    options = _resumed_options(saved, given, folder)
    data = read_training_data(options, saved.weights.task, saved.weights.held_out)
    data = with_new_classes(data, saved.kept) if saved.kept else data
    data = in_class_order(data, saved.weights.names)
    options = fitted_to_task(options, data)
    options, data = with_tiles(replace(options, tile=saved.weights.tile), data)
    shape = data.keypoints and (data.keypoints.count, data.keypoints.dimensions)
    if shape != saved.weights.keypoint_shape:
        raise DataError(f"{data.source} has other keypoints than the run in {folder.path}. Start a new run.")
    if list(map(name_key, data.names)) != list(map(name_key, saved.weights.names)):
        raise DataError(
            f"{data.source} has other classes than the run in {folder.path}. Start a new run, without resume."
        )
    size = input_size(options, saved.weights, saved.weights.image_size)
    weights = replace(saved.weights, image_size=size, held_out=data.held_out)
    progress = saved.progress
    options = replace(options, data=str(data.source), imgsz=size)
    options = replace(options, batch=batch_size(options, weights, data, ranks, rank_count))

    epochs = saved.planned_epochs
    if {"epochs", "time"} & given.keys():
        epochs = planned_epochs(options, weights, data, ranks, rank_count)
    _check_unfinished(progress, options, given, folder)

    best_file = folder.best.with_suffix(".safetensors")
    contenders = [_own_head(best_file) if best_file.exists() else replace(weights, score=None)]
    if folder.peak.exists():
        contenders.append(_own_head(folder.peak))
    same_steps = data.fingerprint == saved.fingerprint and options.batch == saved.options["batch"]
    if not same_steps:
        notice("The data or the batch has changed since the run was saved, so it goes on from the start of its epoch.")
        progress = replace(progress, step=0, loss_sums=[])
    scores_hold = same_steps and not {"imgsz", "conf", "iou", "max_det"} & given.keys()
    needs_scoring = progress.epoch > 0 if contenders[0].score is None else not scores_hold
    if needs_scoring:
        resized = [replace(each, image_size=size) for each in contenders]
        contenders = [replace(each, score=starting_metrics(each, data, options, ranks).fitness) for each in resized]
    # Of equal scores, the earlier is the peak, as in a run that was never stopped.
    best = contenders[0]
    peak = max(contenders, key=lambda each: (each.score or 0, -(each.epoch or 0)))
    recipe = with_options(saved.recipe, given)
    check_freeze(recipe.freeze, weights)
    notice(f"Resuming {folder.path} in epoch {progress.epoch + 1}.")
    return Job(
        options=options,
        recipe=recipe,
        planned_epochs=epochs,
        data=data,
        folder=folder.path,
        weights=weights,
        best=best,
        progress=replace(progress, finished=False),
        solver_state=saved.solver_state,
        kept=saved.kept,
        peak=peak,
        teacher=load_weights(folder.teacher)[0] if options.distill_model else None,
    )


def _own_head(path: Path) -> Weights:
    """Read saved weights, without the model that `keep_classes` joined them to."""
    return single_head(replace(read_weights(path), origin=None), -1)


def _check_unfinished(progress: Progress, options: TrainOptions, given: dict[str, Any], folder: RunFolder) -> None:
    out_of_epochs = options.most_epochs is not None and progress.epoch >= options.most_epochs
    out_of_time = options.time is not None and progress.seconds >= 3600 * options.time
    extended = bool({"epochs", "time", "patience"} & given.keys())
    if out_of_epochs or (progress.finished and (out_of_time or not extended)):
        raise UsageError(
            f"The run in {folder.path} has finished, after {progress.epoch} epochs. To train it further, give a larger "
            "total in epochs= or time=; or start a new run from its weights, without resume."
        )


def _resumed_options(saved: SavedRun, given: dict[str, Any], folder: RunFolder) -> TrainOptions:
    """Merge the saved options with those given now, and refuse changes that a run cannot follow."""
    stored = TrainOptions.parse({name: value for name, value in saved.options.items() if name not in _NOT_RESUMED})
    fixed = {*_FIXED, "freeze"} if stored.keep_classes else set(_FIXED)
    for name in fixed & given.keys():
        unchanged = (getattr(stored, name), getattr(saved.recipe, name, None), "auto" if name == "optimizer" else None)
        if given[name] not in unchanged:
            raise UsageError(f"{name} cannot change in a resumed run. Leave it out, or start a new run without resume.")
    data = given.get("data") or next((str(place) for place in saved.data_places if all_exist(place)), None)
    if data is None:
        raise MissingFileError(
            f"The run in {folder.path} trained on {stored.data}, which is not there. Say where it is now, in data=."
        )
    if {"epochs", "time"} & given.keys():  # a new length replaces the old one, in whichever unit that was
        stored = replace(stored, epochs=None, time=None)
    return replace(replace(stored, **given), data=data)
