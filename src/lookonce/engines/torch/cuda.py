"""On CUDA, the letterbox runs on the device too, and the network of a recurring shape runs as one CUDA graph."""

import sys
import threading
import traceback
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.checkpoints.weights import Weights
from lookonce.engines.engine import EngineSettings
from lookonce.engines.torch.engine import TorchEngine
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.letterbox import GREY, Letterbox
from lookonce.geometry.types import Array
from lookonce.network.heads.head import HeadOutputs

_PASSES_BEFORE_CAPTURE = 3
_MAX_GRAPHS = 32  # they share the memory of a pass, and each holds its own input and outputs
_CAPTURING = threading.Lock()  # one capture would break another


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pixels: Tensor  # what it reads
    results: tuple[HeadOutputs, Tensor]  # what it writes


class CudaEngine(TorchEngine):
    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        super().__init__(weights, settings)
        # A capture cannot hold what waits for the host, as a user's block or a constant that is sent over may do.
        may_wait = weights.custom_blocks or weights.graph.input.normalises
        self._may_capture = self._device.type == "cuda" and not may_wait
        self._stream: torch.cuda.Stream | None = None

    def _build(self, precision: str) -> None:
        super()._build(precision)
        self._passes: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, _Captured] = {}

    def letterbox_and_run(
        self, images: Sequence[Array], letterboxes: Sequence[Letterbox], conf: float
    ) -> list[Candidates]:
        def run_batch(indices: list[int]) -> list[Candidates]:
            batch = torch.stack([self._letterboxed(images[index], letterboxes[index]) for index in indices])
            return self._candidates(letterboxes[indices[0]].padded, self._finite_outputs(batch), conf)

        return self._by_shape([letterbox.padded for letterbox in letterboxes], run_batch)

    def _letterboxed(self, image: Array, letterbox: Letterbox) -> Tensor:
        if self.precision == "fp32" or type(letterbox) is not Letterbox:  # the device rounds a pixel differently
            return torch.from_numpy(letterbox.apply(image)).to(self._device)
        channels = torch.tensor(image, device=self._device).flip(2).permute(2, 0, 1)[None].float()
        resized = functional.interpolate(channels, letterbox.resized, mode="bilinear")[0].permute(1, 2, 0)
        fitted = torch.full((*letterbox.padded, 3), GREY[0], dtype=torch.uint8, device=self._device)
        (top, left), (height, width) = letterbox.offset, letterbox.resized
        fitted[top : top + height, left : left + width] = resized.round()
        return fitted

    def _forward(self, pixels: Tensor) -> tuple[HeadOutputs, Tensor]:
        """What a CUDA graph returns is overwritten by the next pass."""
        shape = pixels.shape
        if self._may_capture and shape not in self._graphs and len(self._graphs) < _MAX_GRAPHS:
            self._passes[shape] += 1
            if self._passes[shape] > _PASSES_BEFORE_CAPTURE and not _others_may_use_the_gpu():
                self._graphs[shape] = self._capture(pixels.clone())
        if (captured := self._graphs.get(shape)) is None:
            return super()._forward(pixels)
        with torch.cuda.device(self._device):
            captured.pixels.copy_(pixels)
            captured.graph.replay()
        return captured.results

    def _capture(self, pixels: Tensor) -> _Captured:
        graph = torch.cuda.CUDAGraph()
        pool = next((captured.graph.pool() for captured in self._graphs.values()), None)
        with _CAPTURING, torch.cuda.device(self._device):
            # Memory is reused only within a stream, so all captures have the same one.
            stream = self._stream = self._stream or torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # cuDNN must have set itself up on the stream that is captured
                super()._forward(pixels)
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                results = super()._forward(pixels)
        return _Captured(graph, pixels, results)


def _others_may_use_the_gpu() -> bool:
    """Say whether another thread is in code that has imported torch, apart from these engines.

    During a capture, any thread that waits for the whole device or draws a random number on it gets an error.
    """
    others = (frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident())
    modules = (caller.f_globals for frame in others for caller, _ in traceback.walk_stack(frame))
    return any("torch" in names and names.get("__package__") != __package__ for names in modules)
