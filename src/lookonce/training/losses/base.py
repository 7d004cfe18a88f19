"""The interface of a task's loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from lookonce.checkpoints.weights import Weights
from lookonce.network.heads.head import HeadOutputs
from lookonce.options.train import TrainOptions
from lookonce.training.losses.targets import Targets


class Loss(ABC):
    names: tuple[str, ...]  # of its terms, in the order of results.csv
    times_batch = True  # whether the sum is multiplied by the batch's size before the backward pass

    def __init__(self, weights: Weights, options: TrainOptions) -> None:
        self._head, self._options = weights.graph.head, options

    @abstractmethod
    def __call__(self, outputs: Sequence[HeadOutputs], targets: Targets, progress: float = 0.0) -> Tensor:
        """Compute the terms, after their gains.

        `outputs` has an entry for each of the head's sets of branches. `progress` is the share of the run that is done.
        """
