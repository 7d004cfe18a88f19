"""Trial steps, to fit the batch to a GPU's memory and the schedule to a time budget."""

import time
from collections.abc import Callable
from contextlib import suppress

import torch

from lookonce.backends.torch.hardware import DTYPES
from lookonce.backends.torch.module import Network
from lookonce.checkpoints.weights import Weights
from lookonce.geometry.types import Shape

_SHARE_OF_MEMORY = 0.6


def _trial_step(weights: Weights, canvas: Shape, device: torch.device, precision: str) -> Callable[[int], None]:
    """Make a function that runs a forward and a backward pass on a blank batch of a given size."""
    network = Network(weights.graph, weights.tensors).placed_on(device)

    def step(batch: int) -> None:
        with torch.autocast(device.type, DTYPES[precision], enabled=precision != "fp32"):
            outputs = network(torch.zeros((batch, *canvas, 3), dtype=torch.uint8, device=device))
        means = [part.float().mean() for branches in outputs for part in branches if part is not None]
        total = torch.stack(means).sum()
        total.backward()
        total.item()  # waits for the device

    return step


def seconds_per_step(weights: Weights, canvas: Shape, batch: int, device: torch.device, precision: str) -> float:
    step = _trial_step(weights, canvas, device, precision)
    step(batch)  # the first one prepares kernels
    started = time.perf_counter()
    step(batch)
    return time.perf_counter() - started


def largest_batch(weights: Weights, canvas: Shape, device: torch.device, precision: str, most: int) -> int:
    """Find the largest power of two, up to `most`, whose trial step leaves the GPU room for the rest of a step."""
    room = _SHARE_OF_MEMORY * torch.cuda.mem_get_info(device)[0]
    step = _trial_step(weights, canvas, device, precision)
    batch = 1
    with suppress(torch.OutOfMemoryError):
        while 2 * batch <= most:
            torch.cuda.reset_peak_memory_stats(device)
            step(2 * batch)
            if torch.cuda.max_memory_allocated(device) > room:
                break
            batch *= 2
    torch.cuda.empty_cache()
    return batch
