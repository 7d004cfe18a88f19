"""A step's convolution for inference, with BatchNorm folded into it."""

from collections.abc import Mapping

import numpy as np

from lookonce.architecture.rows import Architecture
from lookonce.architecture.steps import Step
from lookonce.geometry.types import Array


def kernel_and_bias(step: Step, tensors: Mapping[str, Array], epsilon: float) -> tuple[Array, Array]:
    if step.operation != "unit":
        return tensors[f"{step.name}.weight"].reshape(step.kernel_shape), tensors[f"{step.name}.bias"]
    kernel, gain, shift, mean, variance = (tensors[name] for name in step.tensors)
    scale = gain / np.sqrt(variance + epsilon)
    return kernel * scale[:, None, None, None], shift - mean * scale


def input_gain_and_bias(architecture: Architecture, full_scale: float) -> tuple[Array, Array]:
    """What turns RGB values up to `full_scale` into the first row's input, each 1 × 3 × 1 × 1."""
    mean, deviation = np.array(architecture.normalisation or ([0] * 3, [1] * 3), np.float32).reshape(2, 1, 3, 1, 1)
    return 1 / (deviation * np.float32(full_scale)), -mean / deviation
