"""A model in memory: its architecture, its tensors and what it says of itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from lookonce.architecture.heads import HEADS
from lookonce.architecture.plan import Plan, unroll
from lookonce.architecture.plugins import find_block, how_to_register, make_block, stored_tensors
from lookonce.architecture.rows import Architecture
from lookonce.errors import ModelError
from lookonce.geometry.candidates import Decoder
from lookonce.geometry.keypoints import Skeleton
from lookonce.geometry.types import Array, Shape
from lookonce.support.console import notice

# Between scales, only a few biases happen to fit. That is a mistake, and not a start.
_LEAST_COPIED = 0.05


@dataclass(frozen=True)
class Ancestor:
    """Weights that these were trained from. Their licence may bind their descendants."""

    name: str
    sha256: str
    licence: str | None


@dataclass(frozen=True, eq=False)
class Weights:
    architecture: Architecture
    tensors: dict[str, Array]  # float32, under the names that YOLOv8 checkpoints use
    names: tuple[str, ...]
    image_size: int = 640  # the long side in training
    ancestry: tuple[Ancestor, ...] = ()  # oldest first
    held_out: tuple[str, ...] = ()  # keys of the images that training set aside for validation
    epoch: int | None = None  # of its run; 0 for the weights that the run began with
    score: float | None = None  # the fitness on that run's validation images
    skeleton: Skeleton | None = None  # where the data that they learnt from has one
    tile: int | None = None  # the side of the tiles that they learnt from, each scaled to `image_size`
    origin: Ancestor | None = None  # the file that these came from; not stored

    is_dynamic: ClassVar[bool] = True  # as opposed to an export, which may take one shape and one batch only
    batch: ClassVar[int] = 1

    @cached_property
    def plan(self) -> Plan:
        return unroll(self.architecture)

    @property
    def task(self) -> str:
        return HEADS[self.architecture.head.block].task

    @property
    def size(self) -> Shape:
        return self.image_size, self.image_size

    @property
    def largest_stride(self) -> int:
        return self.plan.largest_stride

    @property
    def keypoint_shape(self) -> tuple[int, int] | None:
        return self.architecture.keypoint_shape

    @property
    def plug_ins(self) -> Sequence[str]:
        return self.architecture.plug_ins

    @property
    def decoder(self) -> Decoder:
        return decoder_of(self.architecture, self.plan)

    @property
    def lineage(self) -> tuple[Ancestor, ...]:
        """The ancestry of anything made from these weights."""
        return (*self.ancestry, self.origin) if self.origin else self.ancestry

    @property
    def is_trained(self) -> bool:
        return bool(self.lineage or self.epoch)

    def checked(self, path: Path) -> "Weights":
        """Refuse tensors that are not exactly those of the architecture."""
        for name in self.architecture.plug_ins:
            if find_block(name) is None:
                raise ModelError(f"{path} uses the block '{name}', which is not registered. {how_to_register(name)}.")
        expected, found = self.plan.tensors, {name: tensor.shape for name, tensor in self.tensors.items()}
        if wrong := [name for name in expected | found if expected.get(name) != found.get(name)]:
            raise ModelError(
                f"{path}: {len(wrong)} tensors do not fit the file's own architecture. The first, {wrong[0]}, "
                f"has shape {found.get(wrong[0])} where {expected.get(wrong[0])} belongs. Use a plain YOLOv8 model."
            )
        if len(self.names) != self.architecture.class_count:
            raise ModelError(
                f"{path} has {self.architecture.class_count} classes but {len(self.names)} names. Save it again."
            )
        if not self.is_finite():
            raise ModelError(
                f"{path} holds numbers that are not finite: its training diverged. Use an earlier checkpoint."
            )
        return self

    def is_finite(self) -> bool:
        return all(np.isfinite(tensor).all() for tensor in self.tensors.values())

    def with_tensors_of(self, donor: "Weights") -> "Weights":
        """Take every tensor whose name and shape fit, and the donor's class names if its class outputs fit."""
        fitting = {
            name: tensor
            for name, tensor in donor.tensors.items()
            if name in self.tensors and tensor.shape == self.tensors[name].shape
        }
        copied, total = (sum(tensor.size for tensor in part.values()) for part in (fitting, self.tensors))
        if copied < _LEAST_COPIED * total:
            raise ModelError(
                f"Only {copied / total:.0%} of this model's weights could be copied from "
                f"{donor.origin.name if donor.origin else 'the other'}. Use a model and weights of the same scale."
            )
        if copied < 0.99 * total:
            notice(f"Copied {len(fitting)} of {len(self.tensors)} tensors. The others start anew.")
        same_classes = all(name in fitting for step in self.plan.class_outputs for name in step.tensors)
        same_use = usual_size(self.plan) == usual_size(donor.plan)
        # The copied layers must see what they were trained on.
        inputs = {"epsilon": donor.architecture.epsilon, "normalisation": donor.architecture.normalisation}
        return replace(
            self,
            architecture=replace(self.architecture, **inputs),  # type: ignore[arg-type]
            tensors=self.tensors | fitting,
            names=donor.names[: len(self.names)] if same_classes else self.names,
            image_size=donor.image_size if same_use else self.image_size,
            tile=donor.tile if same_use else None,
            ancestry=donor.lineage,
            held_out=donor.held_out,
            skeleton=donor.skeleton if donor.architecture.keypoint_shape == self.architecture.keypoint_shape else None,
        )


def initial_weights(architecture: Architecture, names: Sequence[str] | None = None, seed: int = 0) -> Weights:
    """Untrained weights: uniform kernels, neutral BatchNorm, and biases that expect five objects in an image."""
    random = np.random.default_rng(seed)
    plan = unroll(architecture)
    tensors: dict[str, Array] = {}
    for name, shape in plan.tensors.items():
        if name in plan.constants:
            tensors[name] = np.arange(shape[1]).reshape(shape)
        elif len(shape) > 1:
            tensors[name] = random.uniform(-1, 1, shape) / math.sqrt(math.prod(shape[1:]))
        else:
            tensors[name] = np.full(shape, name.endswith(("bn.weight", "running_var")), float)
    for boxes, classes, _ in plan.levels:
        tensors[f"{boxes.name}.bias"][:] = 2.0
        tensors[f"{classes.name}.bias"][:] = math.log(5 / classes.channels / (640 / classes.stride) ** 2)
    for row, steps in zip(architecture.rows, plan.rows, strict=True):
        for step in steps if row.is_plug_in else []:
            inputs = [source.channels for source in step.inputs]
            block = make_block(row.block, inputs, row.settings["arguments"], int(random.integers(1 << 62)))
            tensors |= {f"{step.name}.{part}": tensor.numpy() for part, tensor in stored_tensors(block).items()}
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    return Weights(architecture, tensors, tuple(names or map(str, range(architecture.class_count))), usual_size(plan))


def decoder_of(architecture: Architecture, plan: Plan) -> Decoder:
    return Decoder(architecture.head.block, plan.strides, architecture.head.settings.get("dimensions", 0))


def usual_size(plan: Plan) -> int:
    return 224 if not plan.levels else 1280 if plan.largest_stride >= 64 else 640
