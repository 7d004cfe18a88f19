"""The val mode: score one model or two, and write what was asked for."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from lookonce.checkpoints.loading import load_model
from lookonce.datasets.dataset import Dataset
from lookonce.engines.selection import Engines
from lookonce.errors import DataError, UsageError
from lookonce.evaluation.analysis.analyser import Analysis, rival_of
from lookonce.evaluation.analysis.figures import Figures, Rival, title_of
from lookonce.evaluation.bootstrap import FEWEST_IMAGES
from lookonce.evaluation.coco_results import image_ids, result_rows
from lookonce.evaluation.metrics import Metrics
from lookonce.evaluation.preparation import validator_for
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.evaluation.validator import Validator
from lookonce.options.modes import ValOptions
from lookonce.prediction.tiling import input_sides, tile_side
from lookonce.support.console import format_table, notice, plural
from lookonce.support.files import locked, new_run_folder, write_whole


def validate(engines: Engines, path: Path, options: ValOptions) -> Metrics:
    model, name = engines.model, path.name
    validator, dataset = validator_for(model, options)
    if options.against is None:
        scored, rival = _scored(validator, engines), None
    else:
        name, other_name = _told_apart(path, Path(options.against))
        scored, rival = _compared(validator, engines, options, options.against, other_name)
        scored.metrics.gain = rival.gain
    metrics, table = (
        scored.metrics,
        scored.metrics.table() + (f"\n\n{_verdict(name, rival, scored.labelled_images)}" if rival else ""),
    )
    if options.verbose:
        print(table)

    folder_lock = ExitStack()

    def make_folder() -> Path:
        folder = new_run_folder(options.project, options.name, options.exist_ok, task=model.task, mode="val")
        folder_lock.enter_context(locked(folder))
        write_whole(folder / "metrics.txt", f"{table}\n".encode(errors="backslashreplace"))
        return folder

    with folder_lock:
        if options.save_json or options.project or options.name:
            metrics.save_dir = make_folder()
            if options.save_json:
                _save_json(metrics.save_dir / "predictions.json", scored, dataset)
            notice(f"Results are in {metrics.save_dir}")
        if options.plots:
            from lookonce.report.writing import PAGE, sparing_the_result, write_report

            tile, [split] = tile_side(model, options.tile), dataset.splits
            size = max(input_sides(model, options.imgsz, tile))
            heading = Figures(
                name,
                title_of(dataset.source),
                model.task,
                split="held-out" if len(scored.samples) < len(dataset.splits[split]) else split,
                imgsz=size,
                tile=tile,
                least_conf=options.conf,
                rival=rival,
            )
            with sparing_the_result():
                metrics.save_dir = metrics.save_dir or make_folder()
                write_report(metrics.save_dir, Analysis(heading, scored, dataset.source))
                if options.verbose:
                    notice(f"What is wrong, and what to try: {metrics.save_dir / PAGE}")
    return metrics


def _told_apart(first: Path, second: Path) -> tuple[str, str]:
    """The shortest endings of two paths that differ."""
    counts = range(1, max(len(first.parts), len(second.parts)) + 1)
    endings = (("/".join(first.parts[-count:]), "/".join(second.parts[-count:])) for count in counts)
    return next((pair for pair in endings if pair[0] != pair[1]), (first.name, second.name))


def _scored(validator: Validator, engines: Engines) -> ScoredSplit:
    matches = validator.match(engines)
    return ScoredSplit(validator.samples, matches, validator.metrics(matches))


def _compared(
    validator: Validator, engines: Engines, options: ValOptions, against: str, name: str
) -> tuple[ScoredSplit, Rival]:
    other, path = load_model(against)
    if other.task != engines.model.task:
        raise UsageError(
            f"{path} is a model for {other.task}, so it cannot be compared with one for {engines.model.task}."
        )
    try:
        second = validator_for(other, replace(options, save_json=False))[0]
    except DataError as error:
        raise DataError(f"For {path}: {error}") from error
    # Each may have held out images of its own, and has then trained on the other's.
    shared = {sample.path for sample in validator.samples} & {sample.path for sample in second.samples}
    if not shared:
        raise DataError(f"{options.data} has no images that both models held out. Compare them on other data.")
    if len(shared) < max(len(validator.samples), len(second.samples)):
        notice(f"Comparing on the {plural(len(shared), 'image')} that neither model records as a training image.")
    for side in (validator, second):
        side.samples = [sample for sample in side.samples if sample.path in shared]
    scored = _scored(validator, engines)
    size = max(input_sides(other, options.imgsz, tile_side(other, options.tile)))
    return scored, rival_of(scored, _scored(second, Engines(other)), name, size)


def _verdict(name: str, rival: Rival, images: int) -> str:
    rows = []
    for measure, gain in rival.gain.items():
        theirs = rival.scores[measure].value
        better = name if gain.low > 0 else rival.model if gain.high < 0 else "cannot be told"
        span = f"{gain.low:+.3f} to {gain.high:+.3f}" if images >= FEWEST_IMAGES else "too few images"
        rows.append((measure, f"{theirs + gain.value:.3f}", f"{theirs:.3f}", f"{gain.value:+.3f}", span, better))
    return format_table(("", name, rival.model, "difference", "95% interval", "better"), rows)


def _save_json(path: Path, scored: ScoredSplit, dataset: Dataset) -> None:
    category_ids = dataset.category_ids.get(next(iter(dataset.splits)))
    images = zip(scored.samples, image_ids(list(scored.samples)), scored.matches, strict=True)
    rows = [
        row for sample, image_id, image in images for row in result_rows(sample, image_id, image.found, category_ids)
    ]
    write_whole(path, json.dumps(rows).encode())
