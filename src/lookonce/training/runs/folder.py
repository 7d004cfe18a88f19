"""A run's files.

Each is written whole, and the one to resume from last, so that a kill loses no more than the epoch under way.
"""

import csv
import io
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from lookonce.checkpoints.pt_files import save_pt
from lookonce.checkpoints.storage import describe, from_description, read_archive, save_weights, write_archive
from lookonce.checkpoints.weights import Weights
from lookonce.errors import MissingFileError
from lookonce.geometry.types import Array
from lookonce.report.images import IMAGES
from lookonce.support.console import notice
from lookonce.support.files import new_run_folder, path_from, write_whole
from lookonce.support.tables import update_table
from lookonce.training.job import Job
from lookonce.training.progress import Progress
from lookonce.training.recipe import Recipe

_KIND = "a resumable run"
_RECORDS = ("results.csv", "args.yaml", "report.html", "report.json", "classes.csv", "suspects.csv")


@dataclass(frozen=True)
class SavedRun:
    """The contents of resume.safetensors."""

    options: dict[str, Any]
    recipe: Recipe
    planned_epochs: int
    data_places: list[Path]  # where the data was, and where it would be had it moved with the run
    fingerprint: str
    progress: Progress
    weights: Weights
    solver_state: dict[str, Array]
    kept: Weights | None


@dataclass(frozen=True)
class RunFolder:
    """The paths of a run's files, and how they are written and read."""

    path: Path

    @property
    def best(self) -> Path:
        return self.path / "weights" / "best.pt"

    @property
    def last(self) -> Path:
        return self.path / "weights" / "last.pt"

    @property
    def peak(self) -> Path:
        return self.path / "weights" / "peak.safetensors"

    @property
    def teacher(self) -> Path:
        return self.path / "weights" / "teacher.safetensors"

    @property
    def state(self) -> Path:
        return self.path / "resume.safetensors"

    @staticmethod
    def holding(path: Path) -> "RunFolder":
        """Find the run that a folder or a file belongs to."""
        path = Path(os.path.abspath(path.expanduser()))
        for folder in (path, path.parent, path.parent.parent):
            if RunFolder(folder).state.is_file():
                return RunFolder(folder)
        raise MissingFileError(
            f"There is no run to resume at {path}: that takes the whole folder of a lookonce run, with its "
            "resume.safetensors. To start a new run from these weights, leave out resume."
        )

    def set_earlier_run_aside(self) -> None:
        """Move the files of a run that is already here into a subfolder, so that `exist_ok` never loses weights."""
        if self.best.parent.is_dir() and any(self.best.parent.iterdir()):
            earlier = new_run_folder(str(self.path), "earlier", False, task="", mode="")
            for path in (self.best.parent, self.state, *(self.path / name for name in (*_RECORDS, *IMAGES))):
                if path.exists():
                    path.rename(earlier / path.name)
            notice(f"The run that was in {self.path} is now in {earlier}.")

    def remove_partial_files(self) -> None:
        """Remove what a killed run was writing. Other folders within this one may belong to other runs."""
        for path in (*self.path.glob(".*.partial"), *self.best.parent.glob(".*.partial")):
            path.unlink()

    def write_arguments(self, job: Job) -> None:
        """Write args.yaml. What the recipe chose is under the options' own names, and `recipe` is just its name."""
        values = {"task": job.weights.task} | asdict(job.options) | job.recipe.to_json()
        values["held_out"] = [sample.path for sample in job.data.val] if job.data.held_out else None
        write_whole(self.path / "args.yaml", yaml.safe_dump(values, sort_keys=False, allow_unicode=True).encode())

    def write_results(self, history: list[dict[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, max(history, key=len), lineterminator="\n")
        writer.writeheader()
        writer.writerows({column: f"{value:.6g}" for column, value in row.items()} for row in history)
        update_table(self.path / "results.csv", text.getvalue())

    def write_weights(self, job: Job, weights: Weights, path: Path) -> bool:
        """Write the `.pt` file `path`, and safetensors beside it. Returns whether ultralytics can load the first."""
        whole = job.whole(weights)
        save_weights(whole, path.with_suffix(".safetensors"))
        return save_pt(whole, path)

    def write_checkpoint(self, job: Job, progress: Progress, weights: Weights, solver_state: dict[str, Array]) -> None:
        """Write `weights`, which are the EMA, as `last`, and then everything that resuming needs."""
        self.write_weights(job, weights, self.last)
        document = {
            "weights": describe(weights),
            "kept": job.kept and describe(job.kept),
            "options": asdict(job.options),
            "recipe": job.recipe.to_json(),
            "planned_epochs": job.planned_epochs,
            "data_from_run": path_from(self.path, job.data.source),
            "fingerprint": job.data.fingerprint,
            "progress": asdict(progress),
        }
        tensors = {f"ema/{name}": tensor for name, tensor in weights.tensors.items()}
        if job.kept:
            tensors |= {f"kept/{name}": tensor for name, tensor in job.kept.tensors.items()}
        write_archive(self.state, _KIND, solver_state | tensors, document)

    def read_checkpoint(self) -> SavedRun:
        with read_archive(self.state, _KIND) as (tensors, document):

            def pop_weights(key: str, prefix: str) -> Weights:
                names = [name for name in tensors if name.startswith(prefix)]
                own = {name.removeprefix(prefix): tensors.pop(name) for name in names}
                return from_description(document[key], own).checked(self.state)

            weights = pop_weights("weights", "ema/")
            kept = pop_weights("kept", "kept/") if document["kept"] else None
            moved_data = Path(os.path.normpath(self.path / document["data_from_run"]))
            return SavedRun(
                options=document["options"],
                recipe=Recipe.from_json(document["recipe"]),
                planned_epochs=document["planned_epochs"],
                data_places=[Path(document["options"]["data"]), moved_data],
                fingerprint=document["fingerprint"],
                progress=Progress(**document["progress"]),
                weights=weights,
                solver_state=tensors,
                kept=kept,
            )
