"""Giving a graph other widths, classes or keypoints. Its tensors are the caller's to make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lookonce.network.builder import LayerBuilder
from lookonce.network.graph import Graph
from lookonce.network.heads.head import HeadConfig
from lookonce.network.nodes import Conv, Conv2d, ConvTranspose, Linear, Node, Split
from lookonce.network.passes.rewriting import map_nodes


def with_widths(graph: Graph, widths: Mapping[str, int], splits: Mapping[str, Sequence[int]] | None = None) -> Graph:
    """Set the output channels of convolutions and linear layers, by name. All other shapes follow from them.

    `splits` gives the sizes that a node's output is split into, by that node's name. A depthwise convolution always
    follows its input. Raises ValueError where the widths cannot work, as when two that are added differ.
    """
    sizes = splits or {}

    def change(node: Node) -> Node:
        if isinstance(node, Split) and node.inputs[0] in sizes:
            return replace(node, sizes=tuple(sizes[node.inputs[0]]))
        return _resized(node, widths)

    return map_nodes(graph, change)


def with_outputs(graph: Graph, classes: int, keypoint_shape: tuple[int, int] | None = None) -> Graph:
    """Fit a graph of one head to other classes or keypoints.

    A node whose standard width depends on those takes its new standard width. Every other node keeps its own.
    """
    head = graph.head
    old_config = replace(head.config, keypoint_shape=head.keypoint_shape or head.config.keypoint_shape)
    new_config = replace(old_config, keypoint_shape=keypoint_shape or old_config.keypoint_shape)
    old, new = _standard_widths(graph, head.classes, old_config), _standard_widths(graph, classes, new_config)
    widths = {name: width for name, width in new.items() if width != old[name]}
    return map_nodes(graph, lambda node: _resized(node, widths), config=new_config)


def class_branch_widths(graph: Graph) -> dict[str, int]:
    """Return the widths of the hidden convolutions that lead to the class outputs, by name."""
    in_head = {node.name for node in graph.layers[-1].nodes}
    leading = graph.nodes_for(graph.head.class_outputs)
    return {node.name: node.channels for node in leading if isinstance(node, Conv) and node.name in in_head}


def _resized(node: Node, widths: Mapping[str, int]) -> Node:
    if isinstance(node, Conv | Conv2d | ConvTranspose | Linear) and node.name in widths:
        return replace(node, channels=widths[node.name])
    return node


def _standard_widths(graph: Graph, classes: int, config: HeadConfig) -> dict[str, int]:
    builder = LayerBuilder(graph.head.name)
    graph.head.build(builder, graph.inputs_of_layer(-1), classes, config)
    return {node.name: node.channels for node in builder.nodes}
