"""Splitting a graph into a dense part, and branches that are needed only where a class passes the threshold.

The box, mask and keypoint branches are up to a third of the work, and a usual image needs them at 1% of the points.
In a crowded scene or a narrow network that does not pay, and a head may ask for only their last layer to be sparse.
"""

from dataclasses import dataclass

from lookonce.network.graph import Graph
from lookonce.network.nodes import Conv, Conv2d, Node


@dataclass(frozen=True)
class SparseBranch:
    features: Node  # computed everywhere
    convolutions: tuple[Conv | Conv2d, ...]  # a chain from the features to one of the head's outputs


@dataclass(frozen=True)
class SparseSplit:
    branches: dict[str, SparseBranch]  # by the name of the head's output
    dense_outputs: list[Node]  # what an engine must compute everywhere, each once

    @property
    def sparse_nodes(self) -> set[str]:
        return {node.name for branch in self.branches.values() for node in branch.convolutions}


def split_sparse(graph: Graph) -> SparseSplit:
    """Take the plain convolutions that lead to the head's boxes and extras out of the dense graph."""
    head = graph.head
    in_heads = {node.name for index in graph.head_layers for node in graph.layers[index].nodes}

    def branch_to(output: Node) -> SparseBranch:
        chain: list[Conv | Conv2d] = []
        node = output
        while node.name in in_heads and isinstance(node, Conv | Conv2d) and _can_run_at_points(node):
            chain.insert(0, node)
            [node] = graph.sources_of(node)
            if not head.sparse:
                break
        return SparseBranch(node, tuple(chain))

    branches: dict[str, SparseBranch] = {}
    dense: list[Node] = []
    for level in head.levels:
        own = {node.name: branch_to(node) for node in (level.boxes, level.extras) if node}
        branches |= own
        dense += [*(branch.features for branch in own.values()), level.classes]
    dense += head.prototypes if head.levels else head.outputs
    return SparseSplit(branches, list({node.name: node for node in dense}.values()))


def _can_run_at_points(node: Conv | Conv2d) -> bool:
    return node.stride == node.groups == node.dilation == 1
