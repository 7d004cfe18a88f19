"""From a call of `train` to a job: a new run, or one that is resumed."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from lookonce.datasets.dataset import name_key
from lookonce.errors import DataError, MissingFileError, UsageError
from lookonce.evaluation.metrics import Metrics
from lookonce.geometry.letterbox import round_up
from lookonce.options.train import DEFAULT_EPOCHS, TrainOptions
from lookonce.prediction.tiling import input_sides, tile_side
from lookonce.support.console import notice
from lookonce.support.files import new_run_folder
from lookonce.tasks import task_named
from lookonce.training.augmentation import canvas_shape
from lookonce.training.data import read_training_data
from lookonce.training.image_store import ImageStore
from lookonce.training.job import Data, Job, Standing
from lookonce.training.keeping import (
    closest_head,
    mention_another_size,
    mention_dropped_classes,
    shared_rows,
    weights_to_keep,
    with_new_classes,
)
from lookonce.training.ranks import Ranks
from lookonce.training.recipe import Situation, choose_recipe, with_options
from lookonce.training.rehearsal import rehearsed_score
from lookonce.training.run_folder import RunFolder, SavedRun
from lookonce.training.scoring import Scorer
from lookonce.training.sizing import largest_batch, seconds_per_step, training_precision
from lookonce.training.start import starting_weights, trained_donor
from lookonce.training.tile_crops import once_for_each_tile
from lookonce.weights.grafting import single_head
from lookonce.weights.storage import read_weights
from lookonce.weights.weights import Weights

# These describe a machine or a call, so a resumed run takes them anew.
_NOT_RESUMED = ("device", "threads", "workers", "resume", "project", "name", "exist_ok", "verbose", "log")
# A resumed run's optimiser and place in the data would make no sense under other values of these.
_FIXED = ("optimizer", "recipe", "classes", "single_cls", "pretrained", "cls_remap", "tile", "keep_classes")
# A GPU could hold so large a batch that a small dataset would give too few updates.
_FEWEST_STEPS = 8
_ALREADY_WORKS = 0.1  # the starting mAP50-95 from which there is something to lose


def new_job(given: Weights, options: TrainOptions, ranks: Ranks, rank_count: int) -> Job:
    """`ranks` is this process alone."""
    donor = trained_donor(given, options)
    data = read_training_data(options, given.task, (donor or given).held_out)
    options = _fitted_to_task(options, data)
    kept = weights_to_keep(given, donor, data) if options.keep_classes else None
    if kept:
        options, data = replace(options, freeze=shared_rows(kept, options)), with_new_classes(data, kept)
        given = donor = single_head(kept, 0)
    elif donor:
        mention_dropped_classes(donor, data)
    weights, known = starting_weights(
        closest_head(given, data).architecture, donor and closest_head(donor, data), data, options
    )
    tile = tile_side(weights, options.tile)
    size = _size(options, weights, input_sides(weights, None, tile)[0])
    options, data = _tiled(replace(options, tile=tile), data)
    weights = replace(weights, image_size=size, tile=tile, held_out=data.held_out, epoch=0, score=None)
    if data.keypoints and data.keypoints.skeleton:
        weights = replace(weights, skeleton=data.keypoints.skeleton)
    options = replace(options, data=str(data.source), imgsz=size)
    options = replace(options, batch=_batch(options, weights, data, ranks, rank_count))
    weakest = 0.0  # of the scores of boxes, and of masks or keypoints: a new head has everything to learn
    if known.any():
        notice(f"{known.sum()} of the {len(known)} classes start from classes that the weights already have.")
        metrics = _metrics(weights, data, options, ranks)
        weights, weakest = replace(weights, score=metrics.fitness), metrics.weakest

    epochs = _planned_epochs(options, weights, data, ranks, rank_count)
    situation = Situation(
        len(data.train),
        epochs,
        options.batch,
        len(known),
        donor is not None,
        _trained_rows(weights),
        not weights.plan.levels,
    )
    job = Job(options, choose_recipe(situation, options), epochs, data, Path(), weights, weights, Standing(), kept=kept)
    if kept:
        mention_another_size(kept, weights)
    _check_freeze(job.recipe.freeze, weights)
    if known.all() and weakest >= _ALREADY_WORKS and _usual_rate_harms(job, ranks, rank_count):
        job = replace(job, recipe=choose_recipe(replace(situation, refining=True), options))
    folder = new_run_folder(options.project, options.name, options.exist_ok, task=weights.task, mode="train")
    RunFolder(folder).set_earlier_run_aside()
    return replace(job, folder=Path(os.path.abspath(folder)))


def _tiled(options: TrainOptions, data: Data) -> tuple[TrainOptions, Data]:
    if not options.tile:
        return options, data
    if options.mosaic:
        raise UsageError("With tile, each sample is a random view of one image, and there is no mosaic. Leave it out.")
    return options, replace(data, train=once_for_each_tile(data.train, options.tile))


def _trained_rows(weights: Weights) -> int:
    """A BatchNorm that never saw an image still has variances of 1."""
    for index, steps in enumerate(weights.plan.rows):
        variances = [weights.tensors[name] for step in steps for name in step.tensors if name.endswith("running_var")]
        if index == len(weights.plan.rows) - 1 or all((variance == 1).all() for variance in variances):
            break
    return index


def _usual_rate_harms(job: Job, ranks: Ranks, rank_count: int) -> bool:
    options, before = job.options, job.weights.score or 0
    if options.recipe != "auto" or options.lr0 is not None:
        return False
    after = rehearsed_score(replace(job, options=replace(options, batch=options.batch // rank_count)), ranks)
    verdict = "the run refines them gently" if after < before else "the run keeps that rate"
    notice(f"A rehearsal at the usual rate took the weights from a score of {before:.3f} to {after:.3f}, so {verdict}.")
    return after < before


def resumed_job(path: Path, given: dict[str, Any], ranks: Ranks, rank_count: int) -> Job:
    folder = RunFolder.holding(path)
    saved = folder.read_checkpoint()
    options = _resumed_options(saved, given, folder)
    data = read_training_data(options, saved.weights.task, saved.weights.held_out)
    data = with_new_classes(data, saved.kept) if saved.kept else data
    options, shape = (
        _fitted_to_task(options, data),
        data.keypoints and (data.keypoints.count, data.keypoints.dimensions),
    )
    options, data = _tiled(replace(options, tile=saved.weights.tile), data)
    if shape != saved.weights.architecture.keypoint_shape:
        raise DataError(f"{data.source} has other keypoints than the run in {folder.path}. Start a new run.")
    if list(map(name_key, data.names)) != list(map(name_key, saved.weights.names)):
        raise DataError(
            f"{data.source} has other classes than the run in {folder.path}. Start a new run, without resume."
        )
    size = _size(options, saved.weights, saved.weights.image_size)
    weights, standing = replace(saved.weights, image_size=size), saved.standing
    options = replace(options, data=str(data.source), imgsz=size)
    options = replace(options, batch=_batch(options, weights, data, ranks, rank_count))

    epochs = saved.planned_epochs
    if {"epochs", "time"} & given.keys():
        epochs = _planned_epochs(options, weights, data, ranks, rank_count)
    _check_unfinished(standing, options, given, folder)

    best = replace(weights, score=None)
    if folder.best.exists():
        best = single_head(replace(read_weights(folder.best), origin=None), -1)
    same_steps = data.fingerprint == saved.fingerprint and options.batch == saved.options["batch"]
    if not same_steps:
        notice("The data or the batch has changed since the run was saved, so it goes on from the start of its epoch.")
        standing = replace(standing, step=0, loss_sums=[])
    if standing.epoch and (not same_steps or best.score is None or {"imgsz", "conf", "iou", "max_det"} & given.keys()):
        best = replace(best, image_size=size)
        best = replace(best, score=_metrics(best, data, options, ranks).fitness)
    recipe = with_options(saved.recipe, given)
    _check_freeze(recipe.freeze, weights)
    notice(f"Resuming {folder.path} in epoch {standing.epoch + 1}.")
    return Job(
        options,
        recipe,
        epochs,
        data,
        folder.path,
        weights,
        best,
        replace(standing, finished=False),
        saved.learner_state,
        saved.kept,
    )


def _check_unfinished(standing: Standing, options: TrainOptions, given: dict[str, Any], folder: RunFolder) -> None:
    out_of_epochs = options.most_epochs is not None and standing.epoch >= options.most_epochs
    out_of_time = options.time is not None and standing.seconds >= 3600 * options.time
    extended = bool({"epochs", "time", "patience"} & given.keys())
    if out_of_epochs or (standing.finished and (out_of_time or not extended)):
        raise UsageError(
            f"The run in {folder.path} has finished, after {standing.epoch} epochs. To train it further, give a larger "
            "total in epochs= or time=; or start a new run from its weights, without resume."
        )


def _resumed_options(saved: SavedRun, given: dict[str, Any], folder: RunFolder) -> TrainOptions:
    stored = TrainOptions.parse({name: value for name, value in saved.options.items() if name not in _NOT_RESUMED})
    for name in {*_FIXED, *["freeze"] * stored.keep_classes} & given.keys():
        if given[name] not in (
            getattr(stored, name),
            getattr(saved.recipe, name, None),
            "auto" if name == "optimizer" else None,
        ):
            raise UsageError(f"{name} cannot change in a resumed run. Leave it out, or start a new run without resume.")
    data = given.get("data") or next((str(place) for place in saved.data_places if place.exists()), None)
    if data is None:
        raise MissingFileError(
            f"The run in {folder.path} trained on {stored.data}, which is not there. Say where it is now, in data=."
        )
    if {"epochs", "time"} & given.keys():  # a new length replaces the old one, in whichever unit that was
        stored = replace(stored, epochs=None, time=None)
    return replace(replace(stored, **given), data=data)


def _size(options: TrainOptions, weights: Weights, default: int) -> int:
    stride = weights.plan.largest_stride
    size = max(round_up(options.imgsz or default, stride), 2 * stride)
    if options.imgsz not in (None, size):
        notice(f"imgsz={options.imgsz} becomes {size}: the network takes multiples of {stride}, from {2 * stride}.")
    return size


def _batch(options: TrainOptions, weights: Weights, data: Data, ranks: Ranks, rank_count: int) -> int:
    if options.batch > 0:
        if options.batch % rank_count:
            raise UsageError(
                f"batch={options.batch} cannot be shared by {rank_count} devices. Give a multiple of {rank_count}."
            )
        return options.batch
    if ranks.device.type != "cuda":
        notice(f"batch=-1 fits a GPU's memory. Here the batch is {round_up(TrainOptions.batch, rank_count)}.")
        return round_up(TrainOptions.batch, rank_count)
    square = (weights.image_size, weights.image_size)
    most = max(len(data.train) // _FEWEST_STEPS, TrainOptions.batch) // rank_count
    return rank_count * largest_batch(weights, square, ranks.device, training_precision(options, ranks.device), most)


def _planned_epochs(options: TrainOptions, weights: Weights, data: Data, ranks: Ranks, rank_count: int) -> int:
    if options.time is None:
        return options.epochs or DEFAULT_EPOCHS
    canvas = canvas_shape(data.train, weights, square=False)
    precision = training_precision(options, ranks.device)
    step = seconds_per_step(weights, canvas, options.batch // rank_count, ranks.device, precision)
    # Validating an image costs about a third of training on it.
    seconds = step * (len(data.train) + len(data.val) / 3) / options.batch
    estimate = max(round(3600 * options.time / seconds), 1)
    return min(estimate, options.epochs or estimate)


def _metrics(weights: Weights, data: Data, options: TrainOptions, ranks: Ranks) -> Metrics:
    return Scorer(data, options, ImageStore(weights, options), ranks, quiet=True).score(weights)[0].metrics


def _fitted_to_task(options: TrainOptions, data: Data) -> TrainOptions:
    task = task_named(data.task)
    if options.copy_paste and "masks" not in task.columns:
        raise UsageError(f"copy_paste cuts objects out by their masks, which the {task.name} task lacks. Leave it out.")
    if task.augmentation == "crops" and options.auto_augment not in (None, "randaugment", "off"):
        raise UsageError(f"auto_augment={options.auto_augment} is not here. Give randaugment or off.")
    if data.keypoints and not data.keypoints.flip_index and (options.fliplr or options.flipud):
        notice("The data has no flip_idx to say which keypoint each becomes in a mirror, so no image is flipped.")
        return replace(options, fliplr=0.0, flipud=0.0)
    return options


def _check_freeze(freeze: int | tuple[int, ...], weights: Weights) -> None:
    rows = len(weights.architecture.rows)
    frozen = set(range(min(freeze, rows)) if isinstance(freeze, int) else freeze)
    if not frozen < set(range(rows)):
        raise UsageError(f"freeze={freeze} does not fit: the model has rows 0 to {rows - 1}, and some must learn.")
