"""Removing channels, classes and levels from a trained network."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np

from lookonce.geometry.types import Array
from lookonce.network import nodes
from lookonce.network.graph import Graph
from lookonce.network.heads.head import Head
from lookonce.network.passes.resizing import with_widths
from lookonce.network.passes.rewriting import map_heads


@dataclass(frozen=True)
class ChannelGroup:
    """Channels that occur in exactly the same nodes, so that removing any of them saves the same work."""

    ids: Array
    nodes: tuple[str, ...]  # a node is listed once for each time that it holds the group


@dataclass(frozen=True)
class ChannelIds:
    """Numbers every channel of a graph. Those that can only be removed together, as in a sum, share an id."""

    of_node: dict[str, Array]  # the id of each of a node's output channels
    count: int  # of ids
    groups: list[ChannelGroup]  # of the channels that may be removed


def trace_channels(graph: Graph) -> ChannelIds:
    """Follow each channel through the graph.

    The input, the head's outputs, and whatever attention, grouped convolutions and users' blocks read or write are in
    no group, since their widths cannot change one channel at a time.
    """
    of_node: dict[str, Array] = {}
    merged = np.arange(sum(node.channels for node in graph.nodes.values()))  # what each provisional id comes to
    fixed = [node.name for head in graph.head.branch_sets for node in head.outputs]
    unused = 0
    for node in graph.nodes.values():
        inputs = [of_node[name] for name in node.inputs]
        ids = _inherited_ids(node, inputs)
        if ids is None:
            ids = np.arange(unused, unused + node.channels)
            unused += node.channels
        if isinstance(node, nodes.Add):
            for first, second in zip(*inputs, strict=True):
                merged[merged == merged[second]] = merged[first]
        if _has_fixed_widths(node):
            fixed += [node.name, *node.inputs]
        of_node[node.name] = ids
    of_node = {name: merged[ids] for name, ids in of_node.items()}
    return ChannelIds(of_node, unused, _groups(of_node, fixed))


def _inherited_ids(node: nodes.Node, inputs: list[Array]) -> Array | None:
    """Return the ids that a node passes on from its inputs, or None if it makes channels of its own."""
    match node:
        case nodes.Conv() | nodes.Conv2d():
            return inputs[0] if node.depthwise else None
        case nodes.Input() | nodes.ConvTranspose() | nodes.Linear() | nodes.Attention() | nodes.CustomBlock():
            return None
        case nodes.Split():
            return np.split(inputs[0], np.cumsum(node.sizes))[node.index]
        case nodes.Concat():
            return np.concatenate(inputs)
        case nodes.Add() | nodes.MaxPool() | nodes.Upsample() | nodes.GlobalAveragePool():
            return inputs[0]
        case _:
            assert_never(node)


def _has_fixed_widths(node: nodes.Node) -> bool:
    if isinstance(node, nodes.Convolution):
        return node.groups > 1 and not node.depthwise
    return isinstance(node, nodes.Input | nodes.Attention | nodes.CustomBlock)


def _groups(of_node: Mapping[str, Array], fixed: Sequence[str]) -> list[ChannelGroup]:
    holders = defaultdict(list)
    for name, ids in of_node.items():
        for channel in ids.tolist():
            holders[channel].append(name)
    members = defaultdict(list)
    for channel, names in holders.items():
        members[tuple(names)].append(channel)
    return [ChannelGroup(np.array(ids), names) for names, ids in members.items() if set(fixed).isdisjoint(names)]


def with_channels(
    graph: Graph, tensors: Mapping[str, Array], channels: ChannelIds, kept: Array
) -> tuple[Graph, dict[str, Array]]:
    """Remove channels from a graph and its tensors. `kept` has a flag for each id."""
    flags = {name: kept[ids] for name, ids in channels.of_node.items()}
    sliced, splits = dict(tensors), {}
    for node in graph.nodes.values():
        if isinstance(node, nodes.Split):
            parts = np.split(flags[node.inputs[0]], np.cumsum(node.sizes[:-1]))
            splits[node.inputs[0]] = [int(part.sum()) for part in parts]
        if _has_fixed_widths(node):
            continue
        for name, shape in node.tensor_shapes.items():
            axis = output_axis(node, shape)
            sliced[name] = tensors[name].compress(flags[node.name], axis)
            if len(shape) > 1 and not (isinstance(node, nodes.Convolution) and node.depthwise):
                sliced[name] = sliced[name].compress(flags[node.inputs[0]], 1 - axis)
    widths = {name: int(own.sum()) for name, own in flags.items()}
    return with_widths(graph, widths, splits), sliced


def output_axis(node: nodes.Node, shape: Sequence[int]) -> int:
    """Return the axis that runs over the output channels, in a node's tensor of this shape."""
    return 1 if isinstance(node, nodes.ConvTranspose) and len(shape) > 1 else 0


def with_classes(graph: Graph, tensors: Mapping[str, Array], classes: Sequence[int]) -> tuple[Graph, dict[str, Array]]:
    """Keep only these classes of a graph with one head, in this order."""
    outputs = graph.head.class_outputs
    chosen = {name: tensors[name][list(classes)] for node in outputs for name in node.tensor_shapes}
    return with_widths(graph, {node.name: len(classes) for node in outputs}), {**tensors, **chosen}


def without_level(graph: Graph, stride: int) -> Graph:
    """Give no outputs at this stride. The nodes that only this level read keep their tensors, and are never run."""

    def change(head: Head) -> Head:
        levels = tuple(level for level in head.levels if level.classes.output_stride != stride)
        twins = tuple(level for level in head.one_to_one if level.classes.output_stride != stride)
        return replace(head, levels=levels, one_to_one=twins)

    return map_heads(graph, change)
