"""What each part of a network costs in time, and which channels are the cheapest to lose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce.geometry.types import Array
from lookonce.network.graph import Graph
from lookonce.network.nodes import POOLED, Convolution, Node, Split
from lookonce.network.passes.pruning import ChannelIds
from lookonce.network.passes.sparse import split_sparse

CHANNELS_AT_ONCE = 8  # a CPU's kernels work on whole vectors, so other widths cost as much as the next multiple
_SPARSE_SHARE = 0.5  # of its dense cost, for a branch that runs in float and only around the objects


class Work:
    """Counts a graph's multiply-adds, and the values that it writes, for each pixel and at any widths."""

    def __init__(self, graph: Graph) -> None:
        """`graph` has one set of branches. Each array has an entry for each node that prediction runs."""
        running = graph.nodes_for(graph.head.outputs)
        self.names = [node.name for node in running]
        self.widths = np.array([node.channels for node in running], float)
        self._first_inputs = np.array([self.names.index(node.inputs[0]) if node.inputs else 0 for node in running])
        self._is_depthwise = np.array([isinstance(node, Convolution) and node.depthwise for node in running])

        sparse = split_sparse(graph).sparse_nodes
        shares = np.array([_share_of_work(node, sparse) for node in running])
        multiply_adds = np.array([node.multiply_adds(1) for node in running])
        cells = np.array([max(node.output_stride, 1) ** -2.0 for node in running])
        self._multiply_add_rates = shares * multiply_adds / self._products(self.widths)
        self._value_rates = shares * cells

    def _products(self, widths: Array) -> Array:
        """Return what each node's multiply-adds are proportional to."""
        return widths * np.where(self._is_depthwise, 1, widths[..., self._first_inputs])

    def count(self, widths: Array) -> Array:
        """Turn ... × nodes widths into ... × 2: the multiply-adds and the values."""
        return np.stack([self._products(widths) @ self._multiply_add_rates, widths @ self._value_rates], axis=-1)


def _share_of_work(node: Node, sparse: set[str]) -> float:
    """Weigh a node. A pooled one works once an image and not for each pixel, and a split's parts are hardly copied."""
    if node.output_stride == POOLED or isinstance(node, Split):
        return 0.0
    return _SPARSE_SHARE if node.name in sparse else 1.0


def fit_value_cost(graphs: Sequence[Graph], milliseconds: Sequence[float]) -> float:
    """Find what writing a value costs, in multiply-adds, from the measured times of one network at several widths.

    Multiply-adds fall with the square of the width and values only with the width, which tells the two apart.
    """
    counts = np.array([(work := Work(graph)).count(work.widths) for graph in graphs])
    terms = np.column_stack([counts, np.ones(len(counts))]) / np.array(milliseconds)[:, None]
    per_multiply_add, per_value, _ = np.linalg.lstsq(terms, np.ones(len(counts)), rcond=None)[0]
    # A noisy machine can give any ratio. Real ones lie between these.
    return float(np.clip(per_value / max(per_multiply_add, 1e-12), 40, 300))


@dataclass
class Ranking:
    """Removes channels in the order of the importance that is lost for the time that is saved."""

    channels: ChannelIds
    work: Work
    value_cost: float  # of writing one value, in multiply-adds

    def __post_init__(self) -> None:
        self.kept = np.ones(self.channels.count, bool)
        self._widths = self.work.widths.copy()
        self._full_cost = self._cost(self._widths)
        groups = self.channels.groups
        self._uses = np.array([[group.nodes.count(name) for name in self.work.names] for group in groups])

    def _cost(self, widths: Array) -> Array:
        return self.work.count(widths) @ [1, self.value_cost]

    @property
    def share(self) -> float:
        """The expected time of the kept channels, as a share of the whole network's."""
        return float(self._cost(self._widths) / self._full_cost)

    def prune_to(self, share: float, importance: Array) -> None:
        """Remove channels until `share` is reached, or no more can go. `importance` has a value for each id."""
        while self.share > share and self.channels.groups:
            offers = [self._least_important(group.ids, importance) for group in self.channels.groups]
            narrowed = self._widths - self._uses * np.array([len(ids) for ids in offers])[:, None]
            savings = self._cost(self._widths) - self._cost(narrowed)
            losses = np.array([importance[ids].sum() for ids in offers])
            useful = np.flatnonzero(savings > 1e-9 * self._full_cost)
            if not len(useful):
                return
            best = useful[np.argmin(losses[useful] / savings[useful])]
            self.kept[offers[best]] = False
            self._widths = narrowed[best]

    def _least_important(self, ids: Array, importance: Array) -> Array:
        """Choose the channels of a group that would go next: down to the next multiple, but never the last ones."""
        alive = ids[self.kept[ids]]
        remaining = max(math.ceil(len(alive) / CHANNELS_AT_ONCE) - 1, 1) * CHANNELS_AT_ONCE
        return alive[np.argsort(-importance[alive], kind="stable")[remaining:]]
