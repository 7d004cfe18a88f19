"""Several heads on one backbone: adding a head to a graph, and taking one out again."""

from collections.abc import Mapping
from dataclasses import replace

from lookonce.network.graph import IMAGE, Graph, Layer
from lookonce.network.nodes import Node, Upsample


def backbone_layers(graph: Graph) -> int:
    """Count the layers that come before the neck."""
    return next(index for index, layer in enumerate(graph.layers) if layer.head or isinstance(layer.output, Upsample))


def append_layers(base: Graph, addition: Graph, shared_layers: int) -> tuple[Graph, dict[int, int]]:
    """Put the layers of `addition` after those of `base`, apart from the first ones, which are the same in both.

    Returns the graph, and the new number of each added layer by its old one.
    """
    added = range(shared_layers, len(addition.layers))
    numbers = {old: new for new, old in enumerate(added, start=len(base.layers))}
    moved = tuple(_renumbered(addition.layers[old], numbers) for old in added)
    return Graph(base.input, base.layers + moved), numbers


def layers_of_head(graph: Graph, head_layer: int) -> tuple[Graph, dict[int, int]]:
    """Keep only the layers that one head needs. Returns the graph, and each kept layer's new number by its old one."""
    needed = {head_layer}
    for index in reversed(range(head_layer + 1)):
        if index in needed:
            needed.update(graph.layers[index].sources)
    numbers = {old: new for new, old in enumerate(sorted(needed - {IMAGE}))}
    return Graph(graph.input, tuple(_renumbered(graph.layers[old], numbers) for old in numbers)), numbers


def layer_of(name: str) -> int:
    """Return the layer of a node or a tensor, such as 9 for `model.9.cv1`. The image's is `IMAGE`."""
    return int(name.split(".")[1]) if "." in name else IMAGE


def renamed(name: str, numbers: Mapping[int, int]) -> str:
    """Return the name of a node or a tensor after its layer has moved. The names in other layers stay."""
    if layer_of(name) not in numbers:
        return name
    top, old, *rest = name.split(".")
    return ".".join([top, str(numbers[int(old)]), *rest])


def _renumbered(layer: Layer, numbers: Mapping[int, int]) -> Layer:
    def moved(node: Node) -> Node:
        inputs = tuple(renamed(name, numbers) for name in node.inputs)
        return replace(node, name=renamed(node.name, numbers), inputs=inputs)

    head = replace(layer.head.map_nodes(moved), name=renamed(layer.head.name, numbers)) if layer.head else None
    sources = tuple(numbers.get(source, source) for source in layer.sources)
    return replace(layer, sources=sources, nodes=tuple(map(moved, layer.nodes)), head=head)
