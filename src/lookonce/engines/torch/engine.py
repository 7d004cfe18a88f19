"""The torch engine on any device."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from lookonce.backends.torch.hardware import DTYPES, TORCH_THREADS, exact_fp32, has_bf16, open_device
from lookonce.backends.torch.module import inference_network
from lookonce.backends.torch.ops import to_array
from lookonce.checkpoints.weights import Weights
from lookonce.engines.engine import EngineSettings
from lookonce.geometry.anchors import anchor_points
from lookonce.geometry.candidates import Candidates, NotFiniteError, logit
from lookonce.geometry.types import Array
from lookonce.network.heads.head import HeadOutputs
from lookonce.support.console import notice

_anchor_points = lru_cache(maxsize=32)(anchor_points)  # making them takes a tenth of a GPU's pass


class TorchEngine:
    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        self._device = open_device(settings.device)
        self._weights, self._threads, self._head = weights, settings.threads, weights.graph.head
        self._chooses_precision = settings.precision == "auto"
        self._lock = threading.Lock()
        fastest = "fp16" if self._device.type == "cuda" else "bf16" if has_bf16(self._device) else "fp32"
        self._build(fastest if self._chooses_precision else settings.precision)

    def _build(self, precision: str) -> None:
        self.precision = precision
        with TORCH_THREADS.borrowed(
            self._threads if self._device.type == "cpu" else 1
        ):  # many are slow on small copies
            network = inference_network(self._weights.graph, self._weights.tensors)
            self._network = network.placed_on(self._device).to(DTYPES[precision])

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        def run_batch(indices: list[int]) -> list[Candidates]:
            batch = np.stack([images[index] for index in indices])
            return self._candidates(batch.shape[1:3], self._outputs(batch, indices), conf)

        return self._by_shape([image.shape for image in images], run_batch)

    def _by_shape(
        self, shapes: Sequence[Sequence[int]], run_batch: Callable[[list[int]], list[Candidates]]
    ) -> list[Candidates]:
        """Batch only images of one shape, since padding one to suit another would change its result."""
        groups = defaultdict(list)
        for index, shape in enumerate(shapes):
            groups[shape].append(index)
        found: dict[int, Candidates] = {}
        with self._lock, TORCH_THREADS.borrowed(self._threads), exact_fp32(), torch.inference_mode():
            for indices in groups.values():
                found.update(zip(indices, run_batch(indices), strict=True))
        return [found[index] for index in range(len(shapes))]

    def _outputs(self, batch: Array, indices: list[int]) -> HeadOutputs:
        """Run the network on `batch`, which holds the call's images at these indices."""
        return self._finite_outputs(torch.from_numpy(batch).to(self._device))

    def _forward(self, pixels: Tensor) -> tuple[HeadOutputs, Tensor]:
        """Run the network. Also returns the sum of its outputs, which is finite only if they all are."""
        [outputs] = self._network(pixels)
        return outputs, torch.stack([part.sum(dtype=torch.float32) for part in outputs if part is not None]).sum()

    def _finite_outputs(self, pixels: Tensor) -> HeadOutputs:
        """Run the network. Where the fp16 that it chose overflows, as on GTX 16xx cards, change to fp32 for good."""
        outputs, total = self._forward(pixels)
        if math.isfinite(total):
            return outputs
        if not (self._chooses_precision and self.precision == "fp16"):
            raise NotFiniteError
        notice("The model's outputs are not finite in fp16, so it runs in fp32.")
        self._build("fp32")
        return self._finite_outputs(pixels)

    def _candidates(self, shape: Sequence[int], outputs: HeadOutputs, conf: float) -> list[Candidates]:
        """Apply the threshold on the device, so that only the passing points leave it."""
        anchors = _anchor_points(tuple(shape), tuple(self._head.strides))
        if not self._head.levels:
            return [self._head.candidates(HeadOutputs(logits.T), anchors) for logits in to_array(outputs.classes)]
        passing = (outputs.classes.amax(dim=1).float() > logit(conf)).nonzero(as_tuple=True)
        images, points = (index.cpu().numpy() for index in passing)
        branches = [to_array(part.transpose(1, 2)[passing]) for part in outputs[:3] if part is not None]
        prototypes = None if outputs.prototypes is None else to_array(outputs.prototypes)
        found = []
        for image in range(len(outputs.classes)):
            own = images == image
            rows = HeadOutputs(*(branch[own] for branch in branches))
            if prototypes is not None:
                rows = rows._replace(prototypes=prototypes[image])
            found.append(self._head.candidates(rows, anchors[points[own]]))
        return found
