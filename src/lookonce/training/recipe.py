"""How to train, derived from the data and the budget. docs/accuracy.md has the trials behind each rule."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from lookonce.options.train import Optimizer, TrainOptions

_SHORT_RUN, _LONG_RUN = 200, 500  # updates
_STEM_LAYERS, _MANY_IMAGES = 3, 10_000
_CLASS_WEIGHT_POWER = 0.25
_SGD_LR_FROM, _SGD_MULTIPLE = 0.005, 5


def steps_per_epoch(images: int, batch: int) -> int:
    return -(-images // batch)


@dataclass(frozen=True)
class Situation:
    """What the choice of a recipe depends on."""

    images: int
    epochs: int
    batch: int
    classes: int
    pretrained: bool
    trained_layers: int = 0  # how many of the first layers are trained
    whole_images: bool = False  # whether it is a classifier
    refining: bool = False  # whether the weights already work, and the usual learning rate was seen to harm them

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(self.images, self.batch)


@dataclass(frozen=True)
class Recipe:
    """The settings of a run. A field that shares its name with an option gives way to that option."""

    optimizer: Optimizer
    lr0: float
    lrf: float
    cos_lr: bool
    rate_by_epoch: bool  # whether the learning rate falls once an epoch, and not at every step
    momentum: float
    weight_decay: float
    warmup_epochs: float
    warmup_momentum: float
    warmup_bias_lr: float
    nbs: int
    freeze: int | tuple[int, ...]
    norm_momentum: float  # of BatchNorm's statistics; 0 keeps them, and normalises with them
    average_share: float | None  # about how much of the run so far the EMA spans; None for YOLOv8's fixed schedule
    mosaic: float
    close_mosaic: int
    scale: float
    square: bool  # whether samples are square, and not of the images' own proportions
    erasing: float
    auto_augment: str
    cls_pw: float = 0.0  # how much more the objects of rare classes count

    def to_json(self) -> dict[str, Any]:
        return vars(self).copy()

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Recipe":
        freeze = stored["freeze"]
        return replace(Recipe(**stored), freeze=freeze if isinstance(freeze, int) else tuple(freeze))


def choose_recipe(situation: Situation, options: TrainOptions) -> Recipe:
    recipe = _classic(situation, options) if options.recipe == "classic" else _fitted(situation, options)
    return with_options(replace(recipe, mosaic=0.0) if options.tile else recipe, vars(options))


def with_options(recipe: Recipe, given: dict[str, Any]) -> Recipe:
    """Override the recipe's fields with the options that the user passed."""
    chosen = {field.name: given[field.name] for field in fields(Recipe) if given.get(field.name) not in (None, "auto")}
    return replace(recipe, **chosen)


def _classic(situation: Situation, options: TrainOptions) -> Recipe:
    """Return YOLOv8's published recipe."""
    updates = situation.epochs * situation.steps_per_epoch * situation.batch / max(situation.batch, options.nbs or 64)
    sgd = options.optimizer == "SGD" or (options.optimizer in (None, "auto") and updates > 10_000)
    return Recipe(
        optimizer="SGD" if sgd else "AdamW",
        lr0=0.01 if sgd else 0.01 / (4 + situation.classes),
        lrf=0.01,
        cos_lr=False,
        rate_by_epoch=True,
        momentum=0.937 if sgd else 0.9,
        weight_decay=5e-4,
        warmup_epochs=3.0,
        warmup_momentum=0.8,
        warmup_bias_lr=0.0,
        nbs=64,
        freeze=0,
        norm_momentum=0.03,
        average_share=None,
        mosaic=1.0,
        close_mosaic=10,
        scale=0.5,
        square=True,
        erasing=0.4 if situation.whole_images else 0.0,
        auto_augment="randaugment" if situation.whole_images else "off",
    )


def _fitted(situation: Situation, options: TrainOptions) -> Recipe:
    """Choose the default recipe, which updates at every step, from the number of updates."""
    updates = situation.epochs * situation.steps_per_epoch
    # From 0 for a run that has time only to adapt, to 1 for one that has time to overfit.
    length = min(max(math.log(updates / _SHORT_RUN) / math.log(_LONG_RUN / _SHORT_RUN), 0), 1)
    plain_epochs = round(0.3 * situation.epochs)
    if situation.pretrained and not (options.mosaic or options.mixup):  # whoever asks for those gets them
        plain_epochs = min(max(plain_epochs, math.ceil(_SHORT_RUN / situation.steps_per_epoch)), situation.epochs)

    lr0 = 5e-4 * (1 + length)
    freeze = 0
    if situation.whole_images:  # one label an image is little to learn from, and easily memorised
        lr0 = 4e-4
        freeze = min(situation.trained_layers, _STEM_LAYERS) if situation.images < _MANY_IMAGES else 0
    if not situation.pretrained:
        lr0 = 2e-3
        length = 1.0
    elif situation.refining:  # a few images must not pull a working model their own way
        lr0 /= 25

    # A learning rate that high is meant for SGD, and would wreck a run with Adam.
    sgd = options.optimizer == "SGD" or (options.optimizer in (None, "auto") and (options.lr0 or 0) >= _SGD_LR_FROM)
    return replace(
        _classic(situation, options),
        optimizer="SGD" if sgd else "AdamW",
        lr0=lr0 * (_SGD_MULTIPLE if sgd else 1),
        lrf=0.3,  # the EMA does the rest of the settling
        rate_by_epoch=False,
        momentum=0.937 if sgd else 0.9,
        warmup_epochs=min(situation.epochs / 10, 3.0),
        nbs=situation.batch,
        freeze=freeze,
        norm_momentum=0.0 if situation.refining else 0.1,
        average_share=0.25,
        close_mosaic=plain_epochs,
        scale=0.25 * (1 + length),
        square=False,
        erasing=0.0,
        auto_augment="off",
        cls_pw=0.0 if situation.whole_images else _CLASS_WEIGHT_POWER,
    )
