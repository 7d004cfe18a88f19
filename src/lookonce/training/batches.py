"""An epoch's batches. All randomness comes from (seed, epoch, place in the epoch), and from nothing else."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lookonce.support.threads import map_ahead
from lookonce.training.augmentation import Augmenter
from lookonce.training.targets import Targets, make_targets


@dataclass(frozen=True)
class Batches:
    augmenter: Augmenter
    strides: Sequence[int]
    size: int  # over all ranks
    share: slice  # of each batch, for this rank
    seed: int
    workers: int
    pinned: bool

    def of_epoch(self, epoch: int, first_step: int, *, mixing: bool) -> Generator[tuple[Tensor, Targets]]:
        """The last batch is filled up with the epoch's first images, augmented anew, so that all weigh the same."""
        count = len(self.augmenter.samples)
        order = np.random.default_rng([self.seed, epoch]).permutation(count)

        def batch(step: int) -> tuple[Tensor, Targets]:
            places = range(step * self.size, (step + 1) * self.size)[self.share]
            pixels = torch.empty((len(places), *self.augmenter.canvas, 3), dtype=torch.uint8, pin_memory=self.pinned)
            objects = []
            for slot, place in zip(pixels.numpy(), places, strict=True):
                random = np.random.default_rng([self.seed, epoch, 1 + place])
                slot[:], found = self.augmenter.sample(order[place % count], random, mixing=mixing)
                objects.append(found)
            return pixels, make_targets(objects, self.augmenter.canvas, self.strides, pinned=self.pinned)

        return map_ahead(batch, range(first_step, steps_per_epoch(count, self.size)), self.workers)


def steps_per_epoch(images: int, batch: int) -> int:
    return -(-images // batch)
