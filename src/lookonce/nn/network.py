"""An architecture as one torch module, and its tensors in and out."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lookonce.architecture.plan import unroll
from lookonce.architecture.rows import IMAGE, Architecture
from lookonce.geometry.types import Array
from lookonce.nn.blocks import BLOCKS, Conv, Detect


class Network(nn.Module):
    def __init__(self, architecture: Architecture, tensors: Mapping[str, Array]) -> None:
        super().__init__()
        self.architecture = architecture
        plan = unroll(architecture)
        self.strides = plan.strides
        self.constants = {name: tensors[name] for name in plan.constants}

        channels = {IMAGE: 3} | {index: steps[-1].channels for index, steps in enumerate(plan.rows)}
        # Building modules draws from torch's generator, which belongs to the user.
        with torch.random.fork_rng(devices=[]):
            self.model = nn.ModuleList()
            for index, row in enumerate(architecture.rows[:-1]):
                inputs = [channels[row.sources[0]]] + [channels[index]] * (row.copies - 1)
                copies = [BLOCKS[row.block](count, **row.settings) for count in inputs]
                self.model.append(copies[0] if row.copies == 1 else nn.Sequential(*copies))
            head = architecture.head
            self.model.append(Detect([channels[source] for source in head.sources], **head.settings))

        for name, unit in self.units().items():
            activation = architecture.activation_of(name)
            arguments = [activation.slope] if activation.name == "LeakyReLU" else []
            unit.activation = getattr(nn, activation.name)(*arguments)
            unit.bn.eps = architecture.epsilon
            unit.bn.num_batches_tracked = None  # only a cumulative average would read it
        self.load_tensors(tensors)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, pixels: Tensor) -> list[tuple[Tensor, Tensor]]:
        """From batch × height × width × 3 RGB bytes to the head's logits."""
        outputs = {IMAGE: pixels.permute(0, 3, 1, 2).to(next(self.parameters()).dtype) / 255}
        for index, (row, block) in enumerate(zip(self.architecture.rows[:-1], self.model, strict=False)):
            outputs[index] = block(*(outputs[source] for source in row.sources))
        return self.model[-1](*(outputs[source] for source in self.architecture.head.sources))

    def units(self) -> dict[str, Conv]:
        return {name: module for name, module in self.named_modules() if isinstance(module, Conv)}

    def load_tensors(self, tensors: Mapping[str, Array]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(torch.tensor(tensors[name]))

    def fold_norms(self) -> "Network":
        """Fold BatchNorm into the convolutions, for inference only."""
        self.eval().requires_grad_(False)
        for unit in self.units().values():
            unit.conv = nn.utils.fuse_conv_bn_eval(unit.conv, unit.bn)
            unit.bn = nn.Identity()  # type: ignore[assignment]
        return self


def flatten_levels(levels: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Box and class logits, each batch × points × channels, in the order of `grid_points`."""
    boxes, classes = (torch.cat([level.flatten(1, 2) for level in kind], dim=1) for kind in zip(*levels, strict=True))
    return boxes, classes
