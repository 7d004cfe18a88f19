"""The processes of one run: just this one, those that `torchrun` started, or those that we start ourselves."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from lookonce.backends.torch.hardware import open_device
from lookonce.errors import TrainingError, UsageError
from lookonce.support.threads import environment_variable, usable_cores

Value = TypeVar("Value")
_GLOO_INTERFACE = environment_variable("GLOO_SOCKET_IFNAME")


@dataclass(frozen=True)
class Ranks:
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
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, src=0, group=self.control)
        return values[0]

    def gather(self, value: Value) -> list[Value]:
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, group=self.control)
        return values

    def highest(self, *values: float) -> list[float]:
        if self.count == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX, group=self.control)
        return tensor.tolist()

    def wrap(self, network: nn.Module) -> nn.Module:
        """Every rank takes the leader's BatchNorm statistics before each step."""
        return network if self.count == 1 else nn.parallel.DistributedDataParallel(network)


def started_by_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and "MASTER_ADDR" in os.environ


def alone(device: str, threads: int | None) -> Ranks:
    return Ranks(open_device(device), threads or usable_cores())


@contextmanager
def joined(device: str, threads: int | None, rank: int, count: int, on_this_host: int, meeting: str) -> Iterator[Ranks]:
    opened = open_device(device)
    if opened.type == "cuda":
        torch.cuda.set_device(opened)
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group(
            "nccl" if opened.type == "cuda" else "gloo", meeting, rank=rank, world_size=count
        )
    share, failed = max((threads or usable_cores()) // on_this_host, 1), True
    try:
        yield Ranks(opened, share, rank, count, on_this_host, distributed.new_group(backend="gloo"))
        failed = False
    finally:
        # Under torchrun the group stays, since a second run could not meet again at the same address.
        if ours and meeting != "env://":
            # An orderly end of NCCL would wait for a rank that may be dead.
            if failed and opened.type == "cuda":
                distributed.distributed_c10d._abort_process_group()
            else:
                distributed.destroy_process_group()


@contextmanager
def under_torchrun(devices: list[str], threads: int | None) -> Iterator[Ranks]:
    rank, count, local_rank = (int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    on_this_host = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if 1 < len(devices) < on_this_host:
        raise UsageError(f"device names {len(devices)} devices for {on_this_host} processes. Name one for each.")
    if len(devices) < on_this_host:
        devices = [f"cuda:{number}" if devices[0].startswith("cuda") else devices[0] for number in range(on_this_host)]
    with joined(devices[local_rank], threads, rank, count, on_this_host, "env://") as ranks:
        yield ranks


@contextmanager
def with_helpers(devices: list[str], threads: int | None) -> Iterator[Ranks]:
    """The calling process leads, so that its callbacks run and the user's script is never started a second time."""
    loopback = "lo0" if sys.platform == "darwin" else "lo" if sys.platform == "linux" else None
    with ExitStack() as stack:
        stack.enter_context(_GLOO_INTERFACE.borrowed(os.environ.get("GLOO_SOCKET_IFNAME", loopback)))
        meeting = (Path(stack.enter_context(tempfile.TemporaryDirectory())) / "meeting").as_uri()
        helpers = []
        for rank, device in enumerate(devices[1:], start=1):
            open_device(device)
            arguments = map(str, [device, threads or 0, rank, len(devices), meeting])
            command = [sys.executable, "-P", "-m", "lookonce.training.distributed.worker", *arguments]
            helpers.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(helpers[-1].kill)
        # Waiting to meet a process that has died would last half an hour.
        if not all(helper.stdout and helper.stdout.readline() for helper in helpers):
            raise TrainingError("A process for one of the devices did not start. Its error is above.")
        yield stack.enter_context(joined(devices[0], threads, 0, len(devices), len(devices), meeting))


def is_lost_rank(error: BaseException) -> bool:
    """Gloo reports a peer's death as a plain RuntimeError."""
    return isinstance(error, distributed.DistError) or (
        isinstance(error, RuntimeError) and "gloo" in str(error).lower()
    )
