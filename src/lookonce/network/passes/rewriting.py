"""Changing a graph's nodes and heads. The other passes are built on these."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from lookonce.network.activations import Activation
from lookonce.network.graph import Graph, naming_layer
from lookonce.network.heads.head import Head, HeadConfig
from lookonce.network.nodes import Conv, CustomBlock, Input, Node


def map_nodes(
    graph: Graph, change: Callable[[Node], Node], *, image: Input | None = None, config: HeadConfig | None = None
) -> Graph:
    """Replace each node by `change(node)`, which keeps its name, and work all shapes out again.

    `image` replaces the input, and `config` that of the head. Raises ValueError if the nodes no longer fit.
    """
    image = (image or graph.input).connected([])
    changed: dict[str, Node] = {image.name: image}
    layers = []
    for index, layer in enumerate(graph.layers):
        with naming_layer(index, layer.block):
            for node in layer.nodes:
                changed[node.name] = change(node).connected([changed[name] for name in node.inputs])
        head = layer.head
        if head:
            head = replace(head, config=config or head.config).map_nodes(lambda node: changed[node.name])
        layers.append(replace(layer, nodes=tuple(changed[node.name] for node in layer.nodes), head=head))
    return Graph(image, tuple(layers))


def map_heads(graph: Graph, change: Callable[[Head], Head]) -> Graph:
    """Replace each head by `change(head)`. The nodes stay as they are."""
    layers = (replace(layer, head=change(layer.head)) if layer.head else layer for layer in graph.layers)
    return Graph(graph.input, tuple(layers))


def with_one_branch_set(graph: Graph, *, one_to_one: bool) -> Graph:
    """Keep the outputs of one set of branches, for inference. Back ends then leave out the other set's nodes."""
    if not graph.head.one_to_one:
        return graph
    return map_heads(graph, lambda head: head.branch_sets[1 if one_to_one else 0])


def with_normalisation(graph: Graph, image: Input, eps: float) -> Graph:
    """Set how the input is normalised, and the eps of every BatchNorm."""

    def change(node: Node) -> Node:
        return replace(node, eps=eps) if isinstance(node, Conv | CustomBlock) else node

    return map_nodes(graph, change, image=image)


def with_activations(graph: Graph, activations: Mapping[str, Activation]) -> Graph:
    """Set the activation of each `Conv` that is named."""

    def change(node: Node) -> Node:
        if isinstance(node, Conv) and node.name in activations:
            return replace(node, activation=activations[node.name])
        return node

    return map_nodes(graph, change)
