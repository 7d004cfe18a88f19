"""Setting images aside for validation, where a dataset has none."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lookonce.datasets.dataset import Sample

HELD_OUT_SHARE = 1 / 5


def recorded_split(samples: list[Sample], held_out: Sequence[str]) -> list[Sample] | None:
    """The images that some weights record as held out, if these are the data that they were taken from."""
    keys = set(held_out)
    found = [sample for sample in samples if sample.key in keys] if keys else []
    return found if found and 2 * len(found) >= len(keys) else None


def hold_out(samples: list[Sample], seed: int) -> list[Sample]:
    """A fifth of the images, spread over the classes: each image stands for its rarest class."""
    present = [np.unique(sample.objects.classes) for sample in samples]
    frequency = np.bincount(np.concatenate(present))
    strata = defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(samples)):
        classes = present[index]
        strata[int(classes[frequency[classes].argmin()]) if len(classes) else len(frequency)].append(index)
    ordered = [index for stratum in sorted(strata) for index in strata[stratum]]
    period = round(1 / HELD_OUT_SHARE)
    # Never the first image of a class, which training needs; and at least one image with objects.
    firsts = {members[0] for members in strata.values()}
    chosen = [index for index in ordered if index not in firsts][::period]
    if not any(len(present[index]) for index in chosen):
        chosen.append(ordered[0])
    return [samples[index] for index in sorted(chosen)]
