"""Joining the processes of a run: those that `torchrun` started, or workers that we start ourselves."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from torch import distributed

from lookonce.backends.torch.hardware import open_device
from lookonce.errors import TrainingError, UsageError
from lookonce.support.threads import environment_variable, usable_cores
from lookonce.training.ranks import Ranks

_GLOO_INTERFACE = environment_variable("GLOO_SOCKET_IFNAME")


def started_by_torchrun() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ and "MASTER_ADDR" in os.environ


@contextmanager
def joined(device: str, threads: int | None, rank: int, count: int, on_this_host: int, meeting: str) -> Iterator[Ranks]:
    """Join the process group at the address `meeting`. `threads` is shared by the ranks on this host."""
    opened = open_device(device)
    if opened.type == "cuda":
        torch.cuda.set_device(opened)
    uses_nccl = opened.type == "cuda" and distributed.is_nccl_available()  # Windows has none
    starts_the_group = not distributed.is_initialized()
    if starts_the_group:
        distributed.init_process_group("nccl" if uses_nccl else "gloo", meeting, rank=rank, world_size=count)
    own_threads = max((threads or usable_cores()) // on_this_host, 1)
    failed = True
    try:
        yield Ranks(opened, own_threads, rank, count, on_this_host, distributed.new_group(backend="gloo"))
        failed = False
    finally:
        # Under torchrun the group stays, since a second run could not meet again at the same address.
        if starts_the_group and meeting != "env://":
            # An orderly end of NCCL would wait for a rank that may be dead.
            if failed and uses_nccl:
                distributed.distributed_c10d._abort_process_group()
            else:
                distributed.destroy_process_group()


@contextmanager
def under_torchrun(devices: list[str], threads: int | None) -> Iterator[Ranks]:
    """Join the ranks that torchrun's environment variables describe."""
    rank, count, local_rank = (int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
    on_this_host = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if 1 < len(devices) < on_this_host:
        raise UsageError(f"device names {len(devices)} devices for {on_this_host} processes. Name one for each.")
    if len(devices) < on_this_host:
        devices = [f"cuda:{number}" if devices[0].startswith("cuda") else devices[0] for number in range(on_this_host)]
    with joined(devices[local_rank], threads, rank, count, on_this_host, "env://") as ranks:
        yield ranks


@contextmanager
def with_workers(devices: list[str], threads: int | None) -> Iterator[Ranks]:
    """Start a worker process for each device after the first, and join them.

    The calling process leads, so that its callbacks run and the user's script is never started a second time.
    """
    loopback = {"darwin": "lo0", "linux": "lo"}.get(sys.platform)
    with ExitStack() as stack:
        stack.enter_context(_GLOO_INTERFACE.borrowed(os.environ.get("GLOO_SOCKET_IFNAME", loopback)))
        meeting = (Path(stack.enter_context(tempfile.TemporaryDirectory())) / "meeting").as_uri()
        workers = []
        for rank, device in enumerate(devices[1:], start=1):
            open_device(device)
            arguments = map(str, [device, threads or 0, rank, len(devices), meeting])
            command = [sys.executable, "-P", "-m", "lookonce.training.distributed.worker", *arguments]
            workers.append(stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)))
            stack.callback(workers[-1].kill)
        # Waiting to meet a process that has died would last half an hour.
        if not all(worker.stdout and worker.stdout.readline() for worker in workers):
            raise TrainingError("A process for one of the devices did not start. Its error is above.")
        yield stack.enter_context(joined(devices[0], threads, 0, len(devices), len(devices), meeting))


def is_lost_rank(error: BaseException) -> bool:
    """Tell whether an error means that another rank has died. Gloo reports that as a plain RuntimeError."""
    return isinstance(error, distributed.DistError) or (
        isinstance(error, RuntimeError) and "gloo" in str(error).lower()
    )
