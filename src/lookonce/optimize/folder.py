"""The files of a search: its saved state and its trials while it runs, and its models once it has finished."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lookonce.checkpoints.storage import read_archive, write_archive
from lookonce.errors import UsageError
from lookonce.optimize.quantisation import STEM
from lookonce.optimize.trials import Candidate, Trial
from lookonce.support.files import staging_folder

_STATE = "search.safetensors"


@dataclass
class SearchState:
    """All that is needed to go on from the latest finished trial."""

    options: dict[str, Any]  # with absolute paths
    original: str  # the path of the user's model
    fingerprint: str  # of the images and their labels
    budget: float  # in seconds
    seconds: float = 0.0  # spent so far
    value_cost: float | None = None  # as `fit_value_cost` measured it
    epochs: int = 0  # passes over the data so far
    trials: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class SearchFolder:
    path: Path

    @staticmethod
    def to_resume(resume: bool | str, runs: Path) -> "SearchFolder":
        """Find the folder that `resume` names or, for True, the latest unfinished search among `runs`."""
        states = [Path(resume, _STATE).expanduser()] if isinstance(resume, str) else runs.glob(f"*/{_STATE}")
        if not (existing := [state for state in states if state.exists()]):
            place = resume if isinstance(resume, str) else runs
            raise UsageError(f"There is no unfinished search in {place}. Give its folder as resume=.")
        return SearchFolder(max(existing, key=lambda state: state.stat().st_mtime).parent.absolute())

    @property
    def work(self) -> Path:
        """The folder of all that only a running search needs."""
        return self.path / "trials"

    @property
    def frames(self) -> Path:
        return self.work / "frames"

    @property
    def start(self) -> Path:
        """A copy of the user's model, with all its classes."""
        return self.work / "start.safetensors"

    @property
    def models(self) -> Path:
        return self.path / "weights"

    def weights_of(self, trial: int) -> Path:
        return self.work / str(trial) / f"{STEM}.safetensors"

    def clear_trial(self, trial: int) -> None:
        """Remove what an interrupted trial of this number has left."""
        shutil.rmtree(self.weights_of(trial).parent, ignore_errors=True)

    def save(self, state: SearchState) -> None:
        write_archive(self.path / _STATE, "a search", {}, asdict(state))

    def load(self) -> SearchState:
        with read_archive(self.path / _STATE, "a search") as (_, document):
            stored = {name: document[name] for name in SearchState.__dataclass_fields__}
            stored["trials"] = list(map(Trial.from_json, stored["trials"]))
            return SearchState(**stored)

    def publish(self, chosen: Candidate | None, alternatives: Sequence[Candidate]) -> None:
        """Copy the candidates that are kept into `models`, in place of any that an earlier search left there."""
        with staging_folder(self.work / STEM, 0) as staged:
            for candidate in [chosen, *alternatives] if chosen else alternatives:
                place = staged if candidate is chosen else staged / _trial_folder(candidate)
                place.mkdir(exist_ok=True)
                for file in {self.path / candidate.file, self.weights_of(candidate.trial)}:
                    copy = shutil.copytree if file.is_dir() else shutil.copyfile
                    copy(file, place / file.name)
            made = list(staged.iterdir())
            for earlier in list(self.models.glob(f"{STEM}[._-]*")):
                earlier.replace(staged / f"earlier-{earlier.name}")
            for entry in made:
                self.models.mkdir(exist_ok=True)
                entry.replace(self.models / entry.name)

    def published(self, candidate: Candidate, *, is_chosen: bool) -> Path:
        """Return the path that a candidate has after `publish`."""
        return (self.models if is_chosen else self.models / _trial_folder(candidate)) / Path(candidate.file).name

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()

    def remove_work(self) -> None:
        """End the search. It can no longer be resumed."""
        (self.path / _STATE).unlink(missing_ok=True)
        shutil.rmtree(self.work, ignore_errors=True)


def _trial_folder(candidate: Candidate) -> str:
    return f"{STEM}-trial-{candidate.trial}"
