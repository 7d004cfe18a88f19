"""Trial steps, to fit the batch to a GPU's memory and the schedule to a time budget."""

import time
from collections.abc import Callable

import torch

from lookonce.geometry.types import Shape
from lookonce.nn.hardware import DTYPES, has_bf16
from lookonce.nn.network import Network, flatten_levels
from lookonce.options.train import TrainOptions
from lookonce.weights.weights import Weights

_SHARE_OF_MEMORY = 0.6


def training_precision(options: TrainOptions, device: torch.device) -> str:
    if options.precision != "auto" or not options.amp:
        return options.precision if options.amp else "fp32"
    return "bf16" if has_bf16(device) else "fp16" if device.type == "cuda" else "fp32"


def _trial_step(weights: Weights, canvas: Shape, device: torch.device, precision: str) -> Callable[[int], None]:
    network = Network(weights.architecture, weights.tensors).to(device)

    def step(batch: int) -> None:
        with torch.autocast(device.type, DTYPES[precision], enabled=precision != "fp32"):
            logits = flatten_levels(network(torch.zeros((batch, *canvas, 3), dtype=torch.uint8, device=device)))
        total = logits[0].float().mean() + logits[1].float().mean()
        total.backward()
        total.item()  # waits for the device

    return step


def seconds_per_step(weights: Weights, canvas: Shape, batch: int, device: torch.device, precision: str) -> float:
    step = _trial_step(weights, canvas, device, precision)
    step(batch)  # the first one prepares kernels
    started = time.perf_counter()
    step(batch)
    return time.perf_counter() - started


def largest_batch(weights: Weights, canvas: Shape, device: torch.device, precision: str) -> int:
    """What fills most of a GPU's free memory, from the peaks of two small batches."""
    step, peaks = _trial_step(weights, canvas, device, precision), []
    for batch in (1, 2, 4):
        torch.cuda.reset_peak_memory_stats(device)
        step(batch)
        peaks.append(torch.cuda.max_memory_allocated(device))
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(device)
    return max(int(_SHARE_OF_MEMORY * free / max((peaks[2] - peaks[1]) / 2, 1)), 1)
