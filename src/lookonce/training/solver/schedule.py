"""Where a run stands, and what follows from that for the rate, the accumulation and the mosaic."""

import math
from dataclasses import dataclass

from lookonce.training.recipe import Recipe


@dataclass(frozen=True)
class Schedule:
    """A run's `position` goes from 0 to `planned_epochs`, by its steps or by the clock, whichever is further."""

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

    def warmth(self, position: float) -> float:
        """From near 0 at the first step to 1 once the warm-up is over."""
        if not self.recipe.warmup_epochs:
            return 1.0
        return min((position + 1 / self.steps_per_epoch) / self.recipe.warmup_epochs, 1.0)

    def rate(self, position: float) -> float:
        """The learning rate apart from the warm-up."""
        done = (math.floor(position) if self.recipe.rate_by_epoch else position) / self.planned_epochs
        fall = (1 - math.cos(math.pi * done)) / 2 if self.recipe.cos_lr else done
        return self.recipe.lr0 * (1 - fall * (1 - self.recipe.lrf))

    def steps_per_update(self, position: float) -> int:
        return max(round(1 + (self.recipe.nbs / self.batch - 1) * self.warmth(position)), 1)

    def mixes_images(self, position: float) -> bool:
        return position < self.planned_epochs - self.recipe.close_mosaic or not self.recipe.close_mosaic
