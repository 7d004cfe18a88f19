"""`label`: writes images with a model's labels, for a person to correct in a drawing tool."""

import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from lookonce.checkpoints.exported import Model
from lookonce.checkpoints.recorded_data import recorded_data
from lookonce.datasets.class_names import class_numbers
from lookonce.datasets.dataset import ANY_TASK, Dataset, Sample
from lookonce.datasets.findings import Findings
from lookonce.datasets.formats import writer_named
from lookonce.datasets.parsing.folders import SINGLE_SPLIT
from lookonce.datasets.parsing.writable import Feature, WritableFormat
from lookonce.datasets.reading import read_dataset
from lookonce.datasets.writing import require_new_folder, write_dataset
from lookonce.engines.selection import Engines
from lookonce.errors import UsageError
from lookonce.geometry.keypoints import KeypointScheme
from lookonce.labeling.judging import has_outlines, suspect_images, thresholds_for
from lookonce.labeling.pool import picked_from
from lookonce.labeling.prelabels import as_labels
from lookonce.options.labeling import LabelOptions
from lookonce.support.console import notice, plural, print_result
from lookonce.support.files import all_exist, new_run_folder, parts_of
from lookonce.support.tables import csv_text

_NEEDS: dict[str, Feature] = {"segment": "polygons", "obb": "polygons", "pose": "keypoints"}


def label(engines: Engines, path: Path, source: Any, options: LabelOptions) -> Path | None:
    """Label a source, or the suspect images of the data, with the model that was loaded from `path`."""
    model, target = engines.model, writer_named(options.format)
    if options.data is None and (data := recorded_data(model, path)) and all_exist(data):
        notice(f"Taking {data}, which {path.name} was trained on, for what is labelled already.")
        options = replace(options, data=data)
    _check(model, target, source, options)
    labelled = None
    if options.data:
        task = model.task if options.suspects and model.task != "detect" else ANY_TASK
        labelled = read_dataset(options.data, task, backgrounds=options.backgrounds, unreviewed="keep")
        labelled.findings.enforce(labelled.source, quiet=True)

    with tempfile.TemporaryDirectory() as scratch:
        if labelled and options.suspects:
            if (has_outlines(labelled) and "polygons" not in target.holds) or (
                labelled.keypoints and "keypoints" not in target.holds
            ):
                raise UsageError(
                    f"{target.name} cannot hold the labels of {options.data}. Use format=cvat or label-studio."
                )
            dataset, more_files = _suspects(engines, labelled, options)
        else:
            dataset, more_files = _prelabelled(engines, source, labelled, options, Path(scratch)), {}
        if not (samples := dataset.splits[SINGLE_SPLIT]):
            print_result(f"The model contradicts no label of {options.data}.")
            return None
        folder = Path(options.out).expanduser() if options.out else _run_folder(options, model.task)
        write_dataset(dataset, target, folder, more_files)
    if options.verbose:
        _print_steps(samples, target, folder, options)
    return folder


def _check(model: Model, target: WritableFormat, source: Any, options: LabelOptions) -> None:
    if model.task == "classify":
        raise UsageError(
            "label draws objects, and the model is a classifier. Use predict, and sort images into folders."
        )
    if model.task in _NEEDS and _NEEDS[model.task] not in target.holds:
        raise UsageError(
            f"{target.name} cannot hold the labels of the {model.task} task. Use format=cvat or label-studio."
        )
    if options.suspects and (source is not None or not options.data):
        raise UsageError("suspects=True looks through a labelled dataset. Give data=, and no source.")
    if not options.suspects and source is None:
        raise UsageError("label needs images, such as source=photos/, or suspects=True with data=.")
    if options.out:
        require_new_folder(Path(options.out).expanduser(), parts_of(options.data) if options.data else [])


def _run_folder(options: LabelOptions, task: str) -> Path:
    """`exist_ok` is not heeded, since a person may have corrected the labels that are there."""
    return new_run_folder(options.project, options.name, False, task=task, mode="label")


def _prelabelled(
    engines: Engines, source: Any, labelled: Dataset | None, options: LabelOptions, scratch: Path
) -> Dataset:
    model = engines.model
    known = (
        [sample for samples in labelled.splits.values() for sample in samples if not sample.unreviewed]
        if labelled
        else []
    )
    candidates = picked_from(source, engines, options, thresholds_for(engines, options), known)
    numbers = range(len(model.names)) if options.classes is None else class_numbers(options.classes, model.names)
    samples = []
    for candidate in candidates:
        objects = as_labels(candidate.objects, candidate.image.shape)
        renumbered = objects.classes.copy()
        renumbered[:] = [numbers.index(number) for number in objects.classes.tolist()]
        samples.append(replace(candidate.as_sample(scratch), objects=replace(objects, classes=renumbered)))
    keypoints = None
    if shape := model.keypoint_shape:
        own = labelled.keypoints if labelled else None
        keypoints = own if own and own.count == shape[0] else KeypointScheme(shape[0], 3, skeleton=model.skeleton)
    names = tuple(model.names[number] for number in numbers)
    return Dataset(
        scratch, "", model.task, names, {SINGLE_SPLIT: samples}, (SINGLE_SPLIT,), Findings(), keypoints=keypoints
    )


def _suspects(engines: Engines, labelled: Dataset, options: LabelOptions) -> tuple[Dataset, dict[str, str]]:
    """Return the suspect images, and a table of what to look at in each."""
    found = suspect_images(engines, labelled, options)
    rows: list[tuple[Any, ...]] = [("in", "label", "the model sees", "score", "at")]
    for sample, examples in found:
        for example in examples:
            box = " ".join(f"{value:.0f}" for value in example.box)
            rows.append((Path(sample.path).name, example.label or "none", example.found, example.score, box))
    return replace(labelled, splits={SINGLE_SPLIT: [sample for sample, _ in found]}), {"suspects.csv": csv_text(rows)}


def _print_steps(samples: list[Sample], target: WritableFormat, folder: Path, options: LabelOptions) -> None:
    amounts = f"{plural(len(samples), 'image')} and {plural(sum(len(sample.objects) for sample in samples), 'object')}"
    lines = [f"Wrote {amounts} as {target.name} to {folder}. They are marked as model-labelled."]
    if options.suspects:
        lines.append(f"{folder / 'suspects.csv'} says what to look at in each.")
    steps = target.steps(folder) or [f"Correct the labels in any tool that reads {target.name}, and export them."]
    joined = shlex.quote(f"{options.data},CORRECTED" if options.data else "CORRECTED")
    steps.append(f"Run: lookonce convert data={joined} out=NEW, and train on NEW.")
    print_result("\n".join([*lines, "", *(f"{number}. {step}" for number, step in enumerate(steps, start=1))]))
