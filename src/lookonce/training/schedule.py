"""The learning rate, the gradient accumulation and the mosaic at each point of a run."""

import math
from dataclasses import dataclass

from lookonce.training.recipe import Recipe


@dataclass(frozen=True)
class Schedule:
    """Maps a run's position to its settings.

    The position goes from 0 to `planned_epochs`, by the steps or by the clock, whichever is further.
    """

    recipe: Recipe
    batch: int
    steps_per_epoch: int
    planned_epochs: int  # under a time budget, an estimate
    most_epochs: int | None
    budget: float | None  # seconds

    def position(self, steps: int, seconds: float) -> float:
        by_steps = steps * self.planned_epochs / (self.steps_per_epoch * self.most_epochs) if self.most_epochs else 0
        by_clock = seconds * self.planned_epochs / self.budget if self.budget else 0
        return min(max(by_steps, by_clock), self.planned_epochs)

    def is_over(self, position: float) -> bool:
        return position >= self.planned_epochs

    def warmup_share(self, position: float) -> float:
        """Return how much of the warm-up is done: near 0 at the first step, and 1 once it is over."""
        if not self.recipe.warmup_epochs:
            return 1.0
        return min((position + 1 / self.steps_per_epoch) / self.recipe.warmup_epochs, 1.0)

    def learning_rate(self, position: float) -> float:
        """Return the learning rate apart from the warm-up."""
        done = (math.floor(position) if self.recipe.rate_by_epoch else position) / self.planned_epochs
        fall = (1 - math.cos(math.pi * done)) / 2 if self.recipe.cos_lr else done
        return self.recipe.lr0 * (1 - fall * (1 - self.recipe.lrf))

    def steps_per_update(self, position: float) -> int:
        """Return how many steps' gradients accumulate. During the warm-up, it rises from 1 to `nbs / batch`."""
        return max(round(1 + (self.recipe.nbs / self.batch - 1) * self.warmup_share(position)), 1)

    def mixes_images(self, position: float) -> bool:
        """Tell whether an epoch that starts here has mosaic and mixup."""
        return position < self.planned_epochs - self.recipe.close_mosaic or not self.recipe.close_mosaic
