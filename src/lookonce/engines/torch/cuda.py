"""On CUDA, the letterbox runs on the device too, and the network of a recurring shape runs as one CUDA graph."""

from collections import Counter
from collections.abc import Sequence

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
_MAX_GRAPHS = 6  # each holds on to the memory of a whole pass


class CudaEngine(TorchEngine):
    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        super().__init__(weights, settings)
        # A capture cannot hold what waits for the host, as a user's block or a constant that is sent over may do.
        may_wait = weights.custom_blocks or weights.graph.input.normalises
        self._may_capture = self._device.type == "cuda" and not may_wait

    def _build(self, precision: str) -> None:
        super()._build(precision)
        self._passes: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, HeadOutputs]] = {}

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

    def _forward(self, pixels: Tensor) -> HeadOutputs:
        """Run the network. What a CUDA graph returns is overwritten by its next pass."""
        shape = pixels.shape
        self._passes[shape] += 1
        is_due = self._passes[shape] == _PASSES_BEFORE_CAPTURE + 1 and len(self._graphs) < _MAX_GRAPHS
        if self._may_capture and is_due:
            graph, entry = torch.cuda.CUDAGraph(), pixels.clone()
            with torch.cuda.device(self._device):
                stream = torch.cuda.Stream()
                stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(stream):  # cuDNN must have set itself up on the stream that is captured
                    self._network(entry)
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    [outputs] = self._network(entry)
            self._graphs[shape] = graph, entry, outputs
        if shape not in self._graphs:
            return self._network(pixels)[0]
        graph, entry, outputs = self._graphs[shape]
        with torch.cuda.device(self._device):
            entry.copy_(pixels)
            graph.replay()
        return outputs
