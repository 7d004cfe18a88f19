"""On CUDA, the letterbox and NMS run on the device too, and the network of a recurring shape as one CUDA graph."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lookonce.engines.base import EngineSettings
from lookonce.engines.torch_engine import TorchEngine, to_array
from lookonce.geometry.candidates import MAX_CANDIDATES, Candidates, Selection, grid_points, logit
from lookonce.geometry.letterbox import GREY, Letterbox
from lookonce.geometry.types import Array, Shape
from lookonce.nn.heads import Logits
from lookonce.weights.weights import Weights

_PASSES_BEFORE_CAPTURE, _MAX_GRAPHS = 3, 6  # each graph holds on to the memory of a whole pass
_SUPPRESSION_CHUNK = 2048


class GpuEngine(TorchEngine):
    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        super().__init__(weights, settings)
        # A capture cannot hold what waits for the host, as a user's block or a constant that is sent over may do.
        self._may_capture = self._device.type == "cuda" and not (weights.plug_ins or weights.architecture.normalisation)
        self._passes: Counter[torch.Size] = Counter()
        self._graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Logits]] = {}

    def find(self, images: Sequence[Array], letterboxes: Sequence[Letterbox], selection: Selection) -> list[Candidates]:
        def of_one_shape(indices: list[int]) -> list[Candidates]:
            logits = self._forward(torch.stack([self._fitted(images[at], letterboxes[at]) for at in indices]))
            shape = letterboxes[indices[0]].padded
            if logits.boxes is None or self._decoder.head == "OBB":
                return self._candidates(shape, logits, selection.threshold)
            each = (Logits._make(part if part is None else part[at] for part in logits) for at in range(len(indices)))
            return [self._survivors(shape, own, selection) for own in each]

        return self._by_shape([letterbox.padded for letterbox in letterboxes], of_one_shape)

    def _fitted(self, image: Array, letterbox: Letterbox) -> Tensor:
        if self.precision == "fp32" or type(letterbox) is not Letterbox:  # the device rounds a pixel differently
            return torch.from_numpy(letterbox.apply(image)).to(self._device)
        planes = torch.tensor(image, device=self._device).flip(2).permute(2, 0, 1)[None].float()
        resized = functional.interpolate(planes, letterbox.resized, mode="bilinear")[0].permute(1, 2, 0)
        fitted = torch.full((*letterbox.padded, 3), GREY[0], dtype=torch.uint8, device=self._device)
        (top, left), (height, width) = letterbox.offset, letterbox.resized
        fitted[top : top + height, left : left + width] = resized.round()
        return fitted

    def _forward(self, pixels: Tensor) -> Logits:
        """What a graph gives is overwritten by its next pass."""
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
                    logits = self._network(entry)
            self._graphs[shape] = graph, entry, logits
        if shape not in self._graphs:
            return self._network(pixels)
        graph, entry, logits = self._graphs[shape]
        with torch.cuda.device(self._device):
            entry.copy_(pixels)
            graph.replay()
        return logits

    def _survivors(self, shape: Shape, logits: Logits, selection: Selection) -> Candidates:
        """Of one image: a candidate for each point and class that NMS keeps, with that class's score alone."""
        assert logits.boxes is not None
        values = logits.classes.float()
        numbers = torch.arange(values.shape[1], device=self._device)
        passing = values > values.new_tensor(list(map(logit, selection.class_thresholds or [selection.threshold])))
        if not selection.every_class:
            passing &= numbers == values.argmax(dim=1, keepdim=True)
        if selection.classes is not None:
            passing &= torch.isin(numbers, numbers.new_tensor(selection.classes))
        points, classes = passing.nonzero(as_tuple=True)
        order = values[points, classes].argsort(descending=True, stable=True)[:MAX_CANDIDATES]
        points, classes = points[order], classes[order]

        grid = torch.from_numpy(grid_points(shape, self._decoder.strides)).to(self._device)[points]
        chances = logits.boxes[points].float().unflatten(1, (4, -1)).softmax(dim=2)
        distances = (chances * torch.arange(chances.shape[2], device=self._device)).sum(dim=2) * grid[:, 2:]
        boxes = torch.cat([grid[:, :2] - distances[:, :2], grid[:, :2] + distances[:, 2:]], dim=1)
        kept = _suppress(boxes, classes * (not selection.across_classes), selection.overlap, selection.limit)

        points, alone = points[kept], torch.where(numbers == classes[kept, None], values[points[kept]], -np.inf)
        extras = [] if logits.extras is None else [logits.extras[points]]
        found = self._decoder.at_points(*map(to_array, (grid[kept], logits.boxes[points], alone, *extras)))
        return replace(found, prototypes=None if logits.prototypes is None else to_array(logits.prototypes))


def _suppress(boxes: Tensor, groups: Tensor, threshold: float, limit: int) -> Tensor:
    """As `geometry.boxes.suppress_overlaps`. "A box lives unless a better, living one beats it", until that holds."""
    kept, indices = groups[:0], torch.arange(len(boxes), device=boxes.device)
    for chunk in indices.split(_SUPPRESSION_CHUNK):
        rivals = torch.cat([kept, chunk])
        low, high = boxes[rivals].chunk(2, dim=1)
        shared = (torch.minimum(high[:, None], high) - torch.maximum(low[:, None], low)).clamp(min=0).prod(dim=2)
        areas, own_groups = (high - low).prod(dim=1), groups[rivals]
        beats = ((shared > threshold * (areas[:, None] + areas - shared)) & (own_groups[:, None] == own_groups)).triu(1)
        alive = torch.ones_like(rivals, dtype=torch.bool)
        while not torch.equal(alive, still := ~(beats & alive[:, None]).any(dim=0)):
            alive = still
        if len(kept := rivals[alive]) >= limit:
            break
    return kept[:limit]
