"""What an engine is, and how one is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from lookonce.geometry.candidates import Candidates
from lookonce.geometry.types import Array
from lookonce.options.modes import Precision


@dataclass(frozen=True)
class EngineSettings:
    name: str
    device: str  # cpu, mps or cuda:N
    precision: Precision
    threads: int  # in all
    lanes: int  # how many calls run side by side, each on its share of the threads


class Engine(Protocol):
    precision: str  # what "auto" came to

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        """Each image is height × width × 3 RGB bytes, of its own shape. Any thread may call this."""
