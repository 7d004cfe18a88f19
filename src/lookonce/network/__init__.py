"""The network, defined once: blocks and heads build a graph of nodes, which the back ends translate."""
