"""What the training loop minimises."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from lookonce.backends.torch.module import Network
from lookonce.checkpoints.weights import Weights
from lookonce.network.nodes import Node
from lookonce.options.train import TrainOptions
from lookonce.training.data.batch import Batch
from lookonce.training.losses import loss_for


class Objective(ABC):
    """Turns a network and a batch into loss terms. The loop minimises their sum."""

    names: tuple[str, ...]  # of the terms, as the columns of results.csv
    times_batch = True  # whether the sum is multiplied by the batch size before the backward pass
    feature_nodes: Sequence[Node] = ()  # the nodes that `Network.node_values` must return, beside the head's outputs

    @abstractmethod
    def __call__(self, network: Network, batch: Batch, progress: float) -> Tensor:
        """Run the network on a batch that is on its device, and return a vector with a loss term for each name.

        `progress` is the share of the run that is done. The call is made under autocast, at the run's precision.
        On several ranks, every parameter that is not frozen must get a gradient.
        """


class TaskObjective(Objective):
    """The usual objective: the loss of the model's task, against the labels."""

    def __init__(self, weights: Weights, options: TrainOptions) -> None:
        self._loss = loss_for(weights, options)
        self.names = self._loss.names
        self.times_batch = self._loss.times_batch

    def __call__(self, network: Network, batch: Batch, progress: float) -> Tensor:
        outputs = network(batch.pixels)
        with torch.autocast(batch.pixels.device.type, enabled=False):  # the loss needs fp32
            return self._loss(outputs, batch.targets, progress)
