"""The runtime of NCNN exports."""

from pathlib import Path

import ncnn
import numpy as np

from lookonce.engines.engine import EngineSettings, Runtime
from lookonce.geometry.types import Array


def open_runtime(file: Path, settings: EngineSettings) -> Runtime:
    network = ncnn.Net()
    network.opt.num_threads = settings.threads // settings.streams
    for feature in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
        setattr(network.opt, f"use_{feature}", False)
    if network.load_param(str(file)) or network.load_model(str(file.with_suffix(".bin"))):
        raise RuntimeError("NCNN cannot read it")

    def run(images: Array) -> list[Array]:
        with network.create_extractor() as extractor:
            extractor.input(network.input_names()[0], ncnn.Mat(images[0]).clone())
            return [np.array(extractor.extract(name)[1])[None] for name in sorted(network.output_names())]

    return run
