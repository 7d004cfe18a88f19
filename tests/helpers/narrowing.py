"""Narrowing a graph to random widths, as pruning would."""

from collections import defaultdict

from lookonce.network import nodes
from lookonce.network.passes.resizing import with_widths


def narrowed(graph, random):
    """Each run of channels gets a width of its own, unless it is added to another, or is a head's output."""
    split_sizes = {node.inputs[0]: node.sizes for node in graph.nodes.values() if isinstance(node, nodes.Split)}
    fixed = {node.name for head in graph.head.branch_sets for node in head.outputs}
    runs_of, widths, ties = {}, {}, []  # a run is a node's name and a number
    for node in graph.nodes.values():
        inputs = [runs_of[name] for name in node.inputs]
        if isinstance(node, nodes.Input | nodes.ConvTranspose | nodes.Linear) or (
            isinstance(node, nodes.Convolution) and not node.depthwise
        ):
            sizes = split_sizes.get(node.name, [node.channels])
            runs_of[node.name] = [(node.name, number) for number in range(len(sizes))]
            is_fixed = node.name in fixed or isinstance(node, nodes.Input)
            for run, size in zip(runs_of[node.name], sizes, strict=True):
                widths[run] = size if is_fixed else int(random.integers(min(size, 4), min(size, 24) + 1))
        elif isinstance(node, nodes.Split):
            runs_of[node.name] = [inputs[0][node.index]]
        elif isinstance(node, nodes.Concat):
            runs_of[node.name] = [run for runs in inputs for run in runs]
        else:
            runs_of[node.name] = inputs[-1]
            if isinstance(node, nodes.Add):
                ties.append(inputs)
            if isinstance(node, nodes.Attention):  # every head has the same widths
                widths |= dict.fromkeys(inputs[0] + inputs[1], widths[inputs[0][0]])
                widths |= dict.fromkeys(inputs[2], widths[inputs[2][0]])
    _equalise(widths, [pair for first, second in ties for pair in zip(first, second, strict=True)])

    sizes = defaultdict(list)
    for (name, _), width in widths.items():
        sizes[name].append(width)
    return with_widths(graph, {name: sum(own) for name, own in sizes.items()}, sizes)


def _equalise(widths, pairs):
    while unequal := [(first, second) for first, second in pairs if widths[first] != widths[second]]:
        for first, second in unequal:
            widths[first] = widths[second] = min(widths[first], widths[second])
