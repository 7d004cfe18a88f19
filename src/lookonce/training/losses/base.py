"""What a loss is."""

from abc import ABC, abstractmethod

from torch import Tensor

from lookonce.nn.heads import Logits
from lookonce.options.train import TrainOptions
from lookonce.training.targets import Targets
from lookonce.weights.weights import Weights


class Loss(ABC):
    names: tuple[str, ...]  # of its terms, in the order of results.csv
    times_batch = True  # whether the sum is multiplied by the batch's size before the backward pass

    def __init__(self, weights: Weights, options: TrainOptions) -> None:
        self._weights, self._options = weights, options

    @abstractmethod
    def __call__(self, logits: Logits, targets: Targets) -> Tensor:
        """The terms after their gains."""
