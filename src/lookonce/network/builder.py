"""What blocks and heads call to add nodes to a layer."""

from collections.abc import Sequence
from typing import TypeVar

from lookonce.network.activations import SILU, Activation
from lookonce.network.nodes import (
    Add,
    Attention,
    Concat,
    Conv,
    Conv2d,
    ConvTranspose,
    GlobalAveragePool,
    Linear,
    MaxPool,
    Node,
    Split,
    Upsample,
)

MAX_NODES = 20_000

SomeNode = TypeVar("SomeNode", bound=Node)


class LayerBuilder:
    """Collects the nodes of one layer, in order. Each method returns what it added, and raises ValueError if it cannot.

    Nodes with tensors take a name, under which checkpoints store those. The others are named automatically.
    """

    def __init__(self, name: str, activation: Activation = SILU, eps: float = 1e-3) -> None:
        """`activation` and BatchNorm's `eps` are the model's defaults for a `Conv`."""
        self.name = name
        self.nodes: list[Node] = []
        self._activation, self._eps = activation, eps

    def conv(
        self,
        name: str,
        source: Node,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        padding: int | None = None,
        groups: int = 1,
        dilation: int = 1,
        activation: Activation | None = None,
    ) -> Node:
        """Add a convolution, BatchNorm and an activation. The default padding keeps the size.

        Without `activation`, it has the model's. For none, give `activations.IDENTITY`.
        """
        node = Conv(
            name=name,
            channels=channels,
            kernel=kernel,
            stride=stride,
            padding=(dilation * (kernel - 1) + 1) // 2 if padding is None else padding,
            groups=groups,
            dilation=dilation,
            depthwise=1 < groups == channels == source.channels,
            activation=activation or self._activation,
            eps=self._eps,
        )
        return self.node(node, source)

    def depthwise_conv(
        self, name: str, source: Node, kernel: int, stride: int = 1, activation: Activation | None = None
    ) -> Node:
        """Add a `conv` with one group for each channel."""
        return self.conv(name, source, source.channels, kernel, stride, groups=source.channels, activation=activation)

    def conv2d(self, name: str, source: Node, channels: int) -> Node:
        """Add a plain 1×1 convolution with a bias."""
        return self.node(Conv2d(name=name, channels=channels), source)

    def conv_transpose(self, name: str, source: Node, channels: int, factor: int) -> Node:
        return self.node(ConvTranspose(name=name, channels=channels, factor=factor), source)

    def linear(self, name: str, source: Node, channels: int) -> Node:
        return self.node(Linear(name=name, channels=channels), source)

    def split(self, source: Node, sizes: Sequence[int]) -> list[Node]:
        """Cut the channels into runs of these sizes."""
        return [
            self.node(Split(name=self.new_name("split"), sizes=tuple(sizes), index=index), source)
            for index in range(len(sizes))
        ]

    def concat(self, sources: Sequence[Node]) -> Node:
        return self.node(Concat(name=self.new_name("concat")), *sources)

    def add(self, first: Node, second: Node) -> Node:
        return self.node(Add(name=self.new_name("add")), first, second)

    def max_pool(self, source: Node, kernel: int) -> Node:
        return self.node(MaxPool(name=self.new_name("max_pool"), kernel=kernel), source)

    def upsample(self, source: Node, factor: int) -> Node:
        return self.node(Upsample(name=self.new_name("upsample"), factor=factor), source)

    def global_average_pool(self, source: Node) -> Node:
        return self.node(GlobalAveragePool(name=self.new_name("average")), source)

    def attention(self, queries: Node, keys: Node, values: Node, heads: int) -> Node:
        """Add scaled dot-product attention. Each input's channels are laid out head by head."""
        scale = (keys.channels // heads) ** -0.5
        return self.node(Attention(name=self.new_name("attention"), heads=heads, scale=scale), queries, keys, values)

    def node(self, node: SomeNode, *sources: Node) -> SomeNode:
        """Add any node, reading `sources`."""
        if len(self.nodes) >= MAX_NODES:
            raise ValueError(f"it has more than {MAX_NODES:,} operations")
        connected = node.connected(sources)
        self.nodes.append(connected)
        return connected  # type: ignore[return-value]

    def new_name(self, operation: str) -> str:
        """Name a node that has no tensors."""
        return f"{self.name}.{operation}_{len(self.nodes)}"
