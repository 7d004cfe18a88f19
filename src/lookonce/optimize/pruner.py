"""Gradual pruning while a network trains, by first-order Taylor importance (Molchanov and others, 2019)."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lookonce.backends.torch.module import Network
from lookonce.network.nodes import Conv, CustomBlock
from lookonce.network.passes.pruning import output_axis
from lookonce.optimize.costs import Ranking
from lookonce.training.loop import Callback, TrainingLoop

_MEMORY = 0.9  # of the moving average of the importance
_WATCHING = 0.2  # the share of the loop in which importance is only gathered


class Pruner(Callback):
    """Silences more and more channels, until the network would take `share` of its time without them.

    A silenced channel is zero everywhere, so removing those that `ranking` has not kept changes no output.
    """

    def __init__(self, ranking: Ranking, share: float) -> None:
        self._ranking, self._share = ranking, share

    def before_training(self, loop: TrainingLoop) -> None:
        device = loop.ranks.device
        self._gates = [(tensor, axis, ids.to(device)) for tensor, axis, ids in self._find_gates(loop.solver.network)]
        self._importance = torch.zeros(self._ranking.channels.count, device=device)

    def _find_gates(self, network: Network) -> Iterator[tuple[Tensor, int, Tensor]]:
        """Yield the parameters that scale whole channels, each with the axis and the ids of its channels."""
        parameters = dict(network.named_parameters())
        for node in network.graph.nodes.values():
            if isinstance(node, CustomBlock):
                continue
            names = [f"{node.name}.bn.weight", f"{node.name}.bn.bias"] if isinstance(node, Conv) else node.tensor_shapes
            for name in filter(parameters.__contains__, names):
                ids = torch.from_numpy(self._ranking.channels.of_node[node.name])
                yield parameters[name], output_axis(node, parameters[name].shape), ids

    @torch.no_grad()
    def before_update(self, loop: TrainingLoop) -> None:
        changes = torch.zeros_like(self._importance)  # of the loss, if a channel were silenced
        for parameter, axis, ids in self._gates:
            if parameter.grad is not None:
                changes.index_add_(0, ids, (parameter * parameter.grad).movedim(axis, 0).reshape(len(ids), -1).sum(1))
        self._importance.lerp_(changes.square().nan_to_num(0, 0, 0), 1 - _MEMORY)

    def after_step(self, loop: TrainingLoop) -> None:
        done = loop.position / loop.schedule.planned_epochs
        self._prune(self._share ** max((done - _WATCHING) / (1 - _WATCHING), 0))

    def after_training(self, loop: TrainingLoop) -> None:
        self._prune(self._share)

    @torch.no_grad()
    def _prune(self, share: float) -> None:
        self._ranking.prune_to(share, self._importance.cpu().numpy())
        kept = torch.from_numpy(self._ranking.kept).to(self._importance)
        for parameter, axis, ids in self._gates:
            parameter.movedim(axis, -1).mul_(kept[ids])
