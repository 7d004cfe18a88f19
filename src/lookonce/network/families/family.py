"""What a family of models is, and the registry of families."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

TASK_SUFFIXES = {"detect": "", "segment": "-seg", "pose": "-pose", "obb": "-obb", "classify": "-cls"}


class TaskHead(NamedTuple):
    head: str
    classes: int


@dataclass(frozen=True)
class Family:
    name: str
    stem: str  # what the names of its files in `configs/` start with
    official_weights: str  # a regular expression for the names of the checkpoints that download, without ".pt"
    # A name with one of these suffixes is the family's detector with this head, and so needs no file of its own.
    task_heads: Mapping[str, TaskHead]
    end2end: bool = False  # whether its detectors have one-to-one branches


FAMILIES: list[Family] = []


def register_family(family: Family) -> None:
    FAMILIES.append(family)


def is_official(filename: str) -> bool:
    """Say whether ultralytics publishes a checkpoint of this name that lookonce can run."""
    return any(re.fullmatch(rf"(?:{family.official_weights})\.pt", filename) for family in FAMILIES)
