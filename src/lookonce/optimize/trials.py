"""The networks that a search has tried, and how each did."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from lookonce.optimize.budget import Verdict

Precision = Literal["float", "INT8"]


@dataclass(frozen=True)
class Candidate:
    """A trial's network in one precision, as it would be deployed."""

    trial: int
    precision: Precision
    file: str  # what `YOLO` loads, from the run's folder
    milliseconds: float  # for an image, from its decoded pixels to its objects
    scores: dict[str, float]  # by measure, from 0 to 1, on the images that the search judges by
    verdict: Verdict


@dataclass(frozen=True)
class Trial:
    """One network. Number 0 is the original, and each other one is an earlier one, changed and trained."""

    number: int
    parent: int | None
    cut: float  # the share of its parent's time that it was meant to save; 0 if it was only trained further
    changes: str  # in words
    imgsz: int
    gigaflops: float
    candidates: dict[Precision, Candidate]

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "Trial":
        candidates = {
            precision: Candidate(**own | {"verdict": Verdict(*own["verdict"])})
            for precision, own in stored["candidates"].items()
        }
        return Trial(**{**stored, "candidates": candidates})


def all_candidates(trials: Sequence[Trial]) -> list[Candidate]:
    return [candidate for trial in trials for candidate in trial.candidates.values()]


def fastest_passing(trials: Sequence[Trial]) -> Candidate:
    """Choose among the candidates within the budget, of which the original is always one."""
    passing = (candidate for candidate in all_candidates(trials) if candidate.verdict.passes)
    return min(passing, key=lambda candidate: candidate.milliseconds)


def faster_alternatives(trials: Sequence[Trial], chosen: Candidate) -> list[Candidate]:
    """List the candidates over budget that are faster than `chosen`, slowest first, each losing more than the last."""
    front: list[Candidate] = []
    for candidate in sorted(all_candidates(trials), key=lambda candidate: candidate.milliseconds):
        is_faster = candidate.milliseconds < chosen.milliseconds and not candidate.verdict.passes
        if is_faster and (not front or candidate.verdict.drop < front[-1].verdict.drop):
            front.append(candidate)
    return front[::-1]
