"""An architecture as one torch module, and its tensors in and out."""

from collections.abc import Mapping
from typing import cast

import torch
from torch import Tensor, nn

from lookonce.architecture.plan import unroll
from lookonce.architecture.plugins import make_block, stored_tensors
from lookonce.architecture.rows import IMAGE, Architecture, Row
from lookonce.architecture.steps import Step
from lookonce.errors import ModelError
from lookonce.geometry.types import Array
from lookonce.nn.blocks import BLOCKS, Conv
from lookonce.nn.heads import HEADS, Logits, side_by_side


class Network(nn.Module):
    def __init__(self, architecture: Architecture, tensors: Mapping[str, Array]) -> None:
        super().__init__()
        self.architecture = architecture
        plan = unroll(architecture)
        self.constants = {name: tensors[name] for name in plan.constants}
        self._margins = list(dict.fromkeys(plan.margins))  # of each head
        self._unit_names = [step.name for step in plan.steps if step.operation == "unit"]

        channels = {IMAGE: 3} | {index: steps[-1].channels for index, steps in enumerate(plan.rows)}
        # Building modules draws from torch's generator, which belongs to the user.
        with torch.random.fork_rng(devices=[]):
            self.model = nn.ModuleList()
            for index, row in enumerate(architecture.rows):
                if row.is_head:
                    copies = [_channels_last(HEADS[row.block]([channels[at] for at in row.sources], **row.settings))]
                elif row.is_plug_in:
                    copies = [_plug_in(row, step) for step in plan.rows[index]]
                else:
                    inputs = [channels[row.sources[0]]] + [channels[index]] * (row.copies - 1)
                    copies = [_channels_last(BLOCKS[row.block](count, **row.settings)) for count in inputs]
                self.model.append(copies[0] if row.copies == 1 else nn.Sequential(*copies))

        for name, unit in self.units().items():
            activation = architecture.activation_of(name)
            arguments = [activation.slope] if activation.name == "LeakyReLU" else []
            unit.activation = getattr(nn, activation.name)(*arguments)
        for norm in self.norms():
            norm.eps = architecture.epsilon
            norm.num_batches_tracked = None  # only a cumulative average would read it
        for name, tensor in stored_tensors(self).items():
            tensor.copy_(torch.tensor(tensors[name]))

    def forward(self, pixels: Tensor) -> Logits:
        """From batch × height × width × 3 RGB bytes."""
        return self.from_planes(pixels.permute(0, 3, 1, 2).to(next(self.parameters()).dtype) / 255)

    def from_planes(self, planes: Tensor) -> Logits:
        """From batch × 3 × height × width, RGB from 0 to 1."""
        outputs, rows = self.row_outputs(planes), self.architecture.rows
        heads = [self.model[at](*(outputs[source] for source in rows[at].sources)) for at in self.architecture.heads]
        return heads[0] if len(heads) == 1 else side_by_side(heads, self._margins)

    def row_outputs(self, planes: Tensor) -> dict[int, Tensor]:
        """Of all but the heads."""
        if self.architecture.normalisation:
            mean, deviation = planes.new_tensor(self.architecture.normalisation)[..., None, None]
            planes = (planes - mean) / deviation
        outputs = {IMAGE: planes}
        for index, (row, block) in enumerate(zip(self.architecture.rows, self.model, strict=True)):
            if row.is_head:
                continue
            inputs = [outputs[source] for source in row.sources]
            if row.is_plug_in:  # in torch's usual layout, which `view` counts on; and copies, which it may overwrite
                inputs = [features.clone(memory_format=torch.contiguous_format) for features in inputs]
                outputs[index] = block(inputs if len(inputs) > 1 else inputs[0])
            else:
                outputs[index] = block(*inputs)
        return outputs

    def units(self) -> dict[str, Conv]:
        return {name: cast(Conv, self.get_submodule(name)) for name in self._unit_names}

    def norms(self) -> list[nn.BatchNorm2d]:
        return [
            module for module in self.modules() if isinstance(module, nn.BatchNorm2d) and module.track_running_stats
        ]

    def fold_norms(self) -> "Network":
        """Fold BatchNorm into the convolutions, for inference only."""
        self.eval().requires_grad_(False)
        for unit in self.units().values():
            unit.conv = nn.utils.fuse_conv_bn_eval(unit.conv, unit.bn)
            unit.bn = nn.Identity()  # type: ignore[assignment]
        return self


def _channels_last(module: nn.Module) -> nn.Module:
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _plug_in(row: Row, step: Step) -> nn.Module:
    block = make_block(row.block, [source.channels for source in step.inputs], row.settings["arguments"])
    if {part: list(tensor.shape) for part, tensor in stored_tensors(block).items()} != row.settings["tensors"]:
        raise ModelError(
            f"The block that is registered as '{row.block}' has other tensors than the one in these weights. "
            "Register the version that they were made with."
        )
    return block
