"""Torch, the engine for GPUs, for users' own blocks, for TorchScript, and for validation inside training."""

from pathlib import Path

import torch
from torch import Tensor

from lookonce.backends.torch.deployed import load_torchscript, quiet_tracing
from lookonce.backends.torch.hardware import TORCH_THREADS, exact_fp32, open_device
from lookonce.backends.torch.ops import to_array
from lookonce.checkpoints.weights import Weights
from lookonce.engines.engine import EngineSettings, Runtime
from lookonce.engines.torch.cuda import CudaEngine
from lookonce.engines.torch.engine import TorchEngine
from lookonce.geometry.types import Array


def compile_weights(weights: Weights, settings: EngineSettings) -> TorchEngine:
    return CudaEngine(weights, settings) if settings.device.startswith("cuda") else TorchEngine(weights, settings)


def open_runtime(file: Path, settings: EngineSettings) -> Runtime:
    device = open_device(settings.device)
    with quiet_tracing():
        module = load_torchscript(file, map_location=device).eval()
    dtype = next((tensor.dtype for tensor in module.parameters()), torch.float32)

    def run(images: Array) -> list[Array]:
        with TORCH_THREADS.borrowed(settings.threads), exact_fp32(), torch.inference_mode():
            outputs = module(torch.from_numpy(images).to(device, dtype))
        return list(map(to_array, [outputs] if isinstance(outputs, Tensor) else outputs))

    return run
