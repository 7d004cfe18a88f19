"""This process's place among the ranks of a run, and what they exchange. With one rank, nothing is sent."""

from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from lookonce.backends.torch.hardware import open_device
from lookonce.support.threads import usable_cores

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """Every rank must call the methods that exchange values, in the same order."""

    device: torch.device
    threads: int
    rank: int = 0
    count: int = 1
    on_this_host: int = 1
    control: Any = None  # a group on the CPU, so that agreeing on something never waits for a GPU

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: Value) -> Value:
        """Return the first rank's value."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, src=0, group=self.control)
        return values[0]

    def gather(self, value: Value) -> list[Value]:
        """Return each rank's value, in their order."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, group=self.control)
        return values

    def highest(self, *values: float) -> list[float]:
        """Return the maximum of each value over the ranks."""
        if self.count == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX, group=self.control)
        return tensor.tolist()

    def wrap(self, network: nn.Module) -> nn.Module:
        """Average the gradients over the ranks. Each takes the leader's BatchNorm statistics before a step."""
        return network if self.count == 1 else nn.parallel.DistributedDataParallel(network)


def alone(device: str, threads: int | None) -> Ranks:
    """Describe a run of this process alone."""
    return Ranks(open_device(device), threads or usable_cores())
