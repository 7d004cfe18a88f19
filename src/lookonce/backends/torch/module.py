"""The torch module of a graph, with its parameters under the names that checkpoints use.

The nodes are interpreted, and no Python source is generated from them, because a graph may come from a stranger's file.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Self, assert_never

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookonce.backends.torch.hardware import suits_channels_last
from lookonce.backends.torch.ops import TORCH, to_array
from lookonce.errors import ModelError
from lookonce.geometry.types import Array
from lookonce.network import nodes
from lookonce.network.activations import Activation
from lookonce.network.custom_blocks import make_block, stored_tensors
from lookonce.network.graph import Graph
from lookonce.network.heads.head import HeadOutputs
from lookonce.network.passes.folding import fold_batch_norm


class Conv(nn.Module):
    """A convolution and BatchNorm, under the names of checkpoints. The network applies the activation."""

    def __init__(self, node: nodes.Conv) -> None:
        super().__init__()
        self.conv = _conv2d(node, bias=False)
        self.bn = nn.BatchNorm2d(node.channels, node.eps)

    def forward(self, features: Tensor) -> Tensor:
        return self.bn(self.conv(features))


class Network(nn.Module):
    """Computes the outputs of a graph's head. `model[i]` holds the modules of layer i."""

    def __init__(self, graph: Graph, tensors: Mapping[str, Array], also: Iterable[nodes.Node] = ()) -> None:
        """The nodes in `also` are computed too, for `node_values` to return."""
        super().__init__()
        self.graph, self._heads = graph, graph.head.branch_sets
        self.dropout = nn.Dropout(0.0)  # before a linear layer
        self.model = nn.ModuleList(nn.Module() for _ in graph.layers)

        outputs = [*also, *(node for head in self._heads for node in head.outputs)]
        self._nodes = graph.nodes_for(outputs)
        self._spent_after = _last_uses(self._nodes, outputs)
        # One-to-one branches read the features without training them.
        ordinary = {node.name for node in graph.nodes_for(self._heads[0].outputs)}
        self._one_to_one = {node.name for node in graph.nodes_for(self._heads[-1].outputs)} - ordinary

        self._module_of: dict[str, nn.Module] = {}
        with torch.random.fork_rng(devices=[]):  # building modules draws from the user's generator
            for node in self._nodes:
                if (module := _module_for(node)) is not None:
                    self._attach(node.name, module)
        for batch_norm in self.batch_norms():
            batch_norm.num_batches_tracked = None  # only a cumulative average would read it
        own = stored_tensors(self)
        for name, tensor in own.items():
            tensor.copy_(torch.tensor(tensors[name]))
        self.unused_tensors = {name: tensors[name] for name in graph.tensor_shapes if name not in own}

    def placed_on(self, device: torch.device) -> Self:
        """Move to a device, in the layout that suits it."""
        if not suits_channels_last(device):
            self.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        return self.to(device)

    def forward(self, pixels: Tensor) -> list[HeadOutputs]:
        """Run on batch × height × width × 3 RGB bytes. Returns the outputs of each of the head's sets of branches."""
        return self.head_outputs(self.images_of(pixels))

    def images_of(self, pixels: Tensor) -> Tensor:
        """Turn the input of `forward` into that of `head_outputs`."""
        images = pixels.permute(0, 3, 1, 2).to(next(self.parameters()).dtype) / 255
        return images if suits_channels_last(images.device) else images.contiguous()

    def head_outputs(self, images: Tensor) -> list[HeadOutputs]:
        """As `forward`, on batch × 3 × height × width, RGB from 0 to 1."""
        values = self.node_values(images)
        return [head.gather(TORCH, values) for head in self._heads]

    def node_values(self, images: Tensor) -> dict[str, Tensor]:
        """As `head_outputs`, but return the values of the output nodes, by name."""
        values: dict[str, Tensor] = {}
        parts: dict[tuple[str, tuple[int, ...]], Sequence[Tensor]] = {}  # one split has a cheaper gradient than slices
        for node in self._nodes:
            inputs = [self._read(node, name, values) for name in node.inputs] or [images]
            values[node.name] = self._compute(node, inputs, parts)
            for name in self._spent_after.get(node.name, ()):
                del values[name]
        return values

    def batch_norms(self) -> list[nn.BatchNorm2d]:
        """List the BatchNorm layers that keep statistics, those of users' blocks included."""
        batch_norms = (module for module in self.modules() if isinstance(module, nn.BatchNorm2d))
        return [batch_norm for batch_norm in batch_norms if batch_norm.track_running_stats]

    def _read(self, reader: nodes.Node, name: str, values: Mapping[str, Tensor]) -> Tensor:
        enters_one_to_one = reader.name in self._one_to_one and name not in self._one_to_one
        return values[name].detach() if enters_one_to_one else values[name]

    def _compute(
        self, node: nodes.Node, inputs: list[Tensor], parts: dict[tuple[str, tuple[int, ...]], Sequence[Tensor]]
    ) -> Tensor:
        source = inputs[0]
        match node:
            case nodes.Input():
                if not node.normalises:
                    return source
                mean, std = source.new_tensor([node.mean, node.std])[..., None, None]
                return (source - mean) / std
            case nodes.Conv() | nodes.Conv2d():
                return _activation(node.activation)(self._module_of[node.name](source))
            case nodes.ConvTranspose():
                return self._module_of[node.name](source)
            case nodes.Linear():
                logits = self._module_of[node.name](self.dropout(source.flatten(1)))
                return logits.reshape(-1, node.channels, 1, 1)
            case nodes.Split():
                key = node.inputs[0], node.sizes
                if key not in parts:
                    parts[key] = source.split(list(node.sizes), dim=1)
                return (parts.pop(key) if node.index == len(node.sizes) - 1 else parts[key])[node.index]
            case nodes.Concat():
                return torch.cat(inputs, dim=1)
            case nodes.Add():
                return source + inputs[1]
            case nodes.MaxPool():
                return functional.max_pool2d(source, node.kernel, stride=1, padding=node.kernel // 2)
            case nodes.Upsample():
                return functional.interpolate(source, scale_factor=float(node.factor), mode="nearest")
            case nodes.GlobalAveragePool():
                return source.mean(dim=(2, 3), keepdim=True)
            case nodes.Attention():
                return _attention(node, *inputs)
            case nodes.CustomBlock():
                # In torch's usual layout, which `view` counts on; and copies, which the block may overwrite.
                copies = [features.clone(memory_format=torch.contiguous_format) for features in inputs]
                return self._module_of[node.name](copies if len(copies) > 1 else copies[0])
            case _:
                assert_never(node)

    def _attach(self, name: str, module: nn.Module) -> None:
        """Put a module at its dotted name, with plain modules as the containers on the way."""
        *containers, last = name.split(".")
        parent: nn.Module = self
        for part in containers:
            if not hasattr(parent, part):
                parent.add_module(part, nn.Module())
            parent = parent.get_submodule(part)
        parent.add_module(last, module)
        self._module_of[name] = module


def inference_network(graph: Graph, tensors: Mapping[str, Array], also: Iterable[nodes.Node] = ()) -> Network:
    """Build the network with BatchNorm folded, in eval mode and without gradients."""
    return Network(*fold_batch_norm(graph, tensors), also).eval().requires_grad_(False)


def run_once(
    graph: Graph, tensors: Mapping[str, Array], pixels: Array, outputs: Sequence[nodes.Node]
) -> dict[str, Array]:
    """Compute some nodes on the CPU, by name, from batch × 3 × height × width RGB bytes."""
    values = inference_network(graph, tensors, outputs).node_values(torch.tensor(pixels) / 255)
    return {node.name: to_array(values[node.name]) for node in outputs}


def _last_uses(in_order: Sequence[nodes.Node], outputs: Sequence[nodes.Node]) -> dict[str, list[str]]:
    """For each node, list the values that nothing reads after it, so that inference holds only few."""
    last_reader = {name: node.name for node in in_order for name in node.inputs}
    for output in outputs:
        last_reader.pop(output.name, None)
    spent: dict[str, list[str]] = {}
    for name, reader in last_reader.items():
        spent.setdefault(reader, []).append(name)
    return spent


def _module_for(node: nodes.Node) -> nn.Module | None:
    """Make the module that holds a node's tensors, if it has any."""
    module: nn.Module
    match node:
        case nodes.Conv():
            module = Conv(node)
        case nodes.Conv2d():
            module = _conv2d(node, bias=True)
        case nodes.ConvTranspose():
            module = nn.ConvTranspose2d(node.in_channels, node.channels, node.factor, node.factor)
        case nodes.Linear():
            module = nn.Linear(node.in_channels, node.channels)
        case nodes.CustomBlock():
            return _custom_block(node)
        case _:
            return None
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _conv2d(node: nodes.Convolution, *, bias: bool) -> nn.Conv2d:
    geometry = node.kernel, node.stride, node.padding, node.dilation
    return nn.Conv2d(node.in_channels, node.channels, *geometry, groups=node.groups, bias=bias)


def _custom_block(node: nodes.CustomBlock) -> nn.Module:
    block = make_block(node.block, node.in_channels, node.arguments)
    if {part: tuple(tensor.shape) for part, tensor in stored_tensors(block).items()} != node.tensors:
        raise ModelError(
            f"The block that is registered as '{node.block}' has other tensors than the one in these weights. "
            "Register the version that they were made with."
        )
    for module in block.modules():
        if isinstance(module, nn.BatchNorm2d) and module.track_running_stats:
            module.eps = node.eps
    return block


def _activation(activation: Activation) -> Callable[[Tensor], Tensor]:
    match activation.name:
        case "Identity":
            return lambda features: features
        case "LeakyReLU":
            return partial(functional.leaky_relu, negative_slope=activation.slope)
        case "SiLU" | "ReLU" | "ReLU6" | "Hardswish" | "Mish":
            return getattr(functional, activation.name.lower())
        case _:
            assert_never(activation.name)


def _attention(node: nodes.Attention, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    def by_head(features: Tensor, channels: int) -> Tensor:
        """Return batch × heads × channels × positions."""
        return features.reshape(features.shape[0], node.heads, channels // node.heads, -1)

    similarities = by_head(queries * node.scale, node.key_channels).transpose(2, 3) @ by_head(keys, node.key_channels)
    attended = by_head(values, node.channels) @ similarities.softmax(dim=3).transpose(2, 3)
    return attended.reshape(values.shape)
