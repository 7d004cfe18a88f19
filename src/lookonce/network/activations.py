"""The activation functions that a convolution can end with."""

import re
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

ActivationName = Literal["SiLU", "ReLU", "ReLU6", "LeakyReLU", "Hardswish", "Mish", "Identity"]
ACTIVATIONS: tuple[ActivationName, ...] = get_args(ActivationName)

_CONSTRUCTOR_CALL = r"(?:torch\.)?(?:nn\.)?(\w+)(?:\((?:negative_slope=)?([\d.]*),? ?(?:(?:inplace=)?True)?\))?"


@dataclass(frozen=True)
class Activation:
    name: ActivationName = "SiLU"  # as in `torch.nn`
    slope: float = 0.0  # of LeakyReLU, below zero

    def __post_init__(self) -> None:
        if self.name not in ACTIVATIONS:
            raise ValueError(f"the activation {self.name} is not one of {', '.join(ACTIVATIONS)}")
        if not isinstance(self.slope, int | float):
            raise ValueError("the slope of an activation must be a number")


SILU = Activation("SiLU")
IDENTITY = Activation("Identity")


def parse_activation(text: Any) -> Activation:
    """Read text such as `nn.LeakyReLU(0.1)`. It is matched, and never evaluated."""
    match = re.fullmatch(_CONSTRUCTOR_CALL, text) if isinstance(text, str) else None
    if match is None:
        raise ValueError("an activation is written like nn.ReLU() or nn.LeakyReLU(0.1)")
    name = cast(ActivationName, match[1])
    return Activation(name, float(match[2] or 0.01) if name == "LeakyReLU" else 0.0)
