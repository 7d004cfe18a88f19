"""A step's convolution for inference, with BatchNorm folded into it."""

from collections.abc import Mapping

import numpy as np

from lookonce.architecture.steps import Step
from lookonce.geometry.types import Array


def kernel_and_bias(step: Step, tensors: Mapping[str, Array], epsilon: float) -> tuple[Array, Array]:
    if step.operation == "projection":
        return tensors[f"{step.name}.weight"], tensors[f"{step.name}.bias"]
    kernel, gain, shift, mean, variance = (tensors[name] for name in step.tensors)
    scale = gain / np.sqrt(variance + epsilon)
    return kernel * scale[:, None, None, None], shift - mean * scale
