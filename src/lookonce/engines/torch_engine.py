"""The engine for GPUs, and for validation inside training."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lookonce.engines.base import EngineSettings
from lookonce.geometry.candidates import Candidates, grid_points, logit
from lookonce.geometry.types import Array
from lookonce.nn.deployed import quiet_tracing
from lookonce.nn.hardware import ALLOW_TF32, DTYPES, TORCH_THREADS, has_bf16, open_device
from lookonce.nn.heads import Logits
from lookonce.nn.network import Network
from lookonce.weights.weights import Weights


class TorchEngine:
    def __init__(self, weights: Weights, settings: EngineSettings) -> None:
        self._device = open_device(settings.device)
        self.precision: str = settings.precision
        if settings.precision == "auto":
            self.precision = "fp16" if self._device.type == "cuda" else "bf16" if has_bf16(self._device) else "fp32"
        self._threads = settings.threads
        with TORCH_THREADS.borrowed(self._threads):
            network = Network(weights.architecture, weights.tensors).fold_norms()
            self._network = network.to(self._device, DTYPES[self.precision])
        self._decoder = weights.decoder
        self._lock = threading.Lock()

    def run(self, images: Sequence[Array], threshold: float) -> list[Candidates]:
        def of_one_shape(indices: list[int]) -> list[Candidates]:
            batch = np.stack([images[index] for index in indices])
            return self._candidates(batch.shape[1:3], self._logits(batch, indices), threshold)

        return self._by_shape([image.shape for image in images], of_one_shape)

    def _by_shape(
        self, shapes: Sequence[Sequence[int]], run: Callable[[list[int]], list[Candidates]]
    ) -> list[Candidates]:
        """Only images of one shape share a pass: padding one to suit another would change its result."""
        groups = defaultdict(list)
        for index, shape in enumerate(shapes):
            groups[shape].append(index)
        found: dict[int, Candidates] = {}
        with self._lock, TORCH_THREADS.borrowed(self._threads), ALLOW_TF32.borrowed(False), torch.inference_mode():
            for indices in groups.values():
                found.update(zip(indices, run(indices), strict=True))
        return [found[index] for index in range(len(shapes))]

    def _logits(self, batch: Array, indices: list[int]) -> Logits:
        """Of the call's images at these indices."""
        return self._network(torch.from_numpy(batch).to(self._device))

    def _candidates(self, shape: Sequence[int], logits: Logits, threshold: float) -> list[Candidates]:
        if logits.boxes is None:
            return [self._decoder.of_whole_image(classes) for classes in to_array(logits.classes)]
        passing = (logits.classes.amax(dim=2).float() > logit(threshold)).nonzero(as_tuple=True)
        images, points = (index.cpu().numpy() for index in passing)
        columns = [grid_points(shape, self._decoder.strides)[points]]
        columns += [
            to_array(part[passing]) for part in (logits.boxes, logits.classes, logits.extras) if part is not None
        ]
        prototypes = [None] * len(logits.classes) if logits.prototypes is None else list(to_array(logits.prototypes))
        return [
            replace(self._decoder.at_points(*(column[images == index] for column in columns)), prototypes=own)
            for index, own in enumerate(prototypes)
        ]


def scripted(path: Path, settings: EngineSettings) -> Callable[[Array], list[Array]]:
    device = open_device(settings.device)
    with quiet_tracing():
        module = torch.jit.load(path, map_location=device).eval()
    kind = next((tensor.dtype for tensor in module.parameters()), torch.float32)

    def run(planes: Array) -> list[Array]:
        with TORCH_THREADS.borrowed(settings.threads), ALLOW_TF32.borrowed(False), torch.inference_mode():
            outputs = module(torch.from_numpy(planes).to(device, kind))
        return list(map(to_array, [outputs] if isinstance(outputs, Tensor) else outputs))

    return run


def to_array(tensor: Tensor) -> Array:
    return tensor.float().contiguous().cpu().numpy()
