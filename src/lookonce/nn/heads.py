"""The heads of `lookonce.architecture.heads` as torch modules."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lookonce.architecture.heads import PROTOTYPE_UPSAMPLING
from lookonce.architecture.plan import ABSENT, Margins
from lookonce.nn.blocks import Conv


class Logits(NamedTuple):
    """The first three are batch × points × channels, in the order of `grid_points`. A classifier has one point."""

    classes: Tensor
    boxes: Tensor | None = None
    extras: Tensor | None = None
    prototypes: Tensor | None = None  # batch × rows × columns × channels


def side_by_side(heads: Sequence[Logits], margins: Sequence[Margins]) -> Logits:
    """Several heads as one: their points one after the other, each with its own channels of the model's."""

    def joined(name: str, filling: float = 0.0) -> Any:
        parts = [(getattr(head, name), getattr(own, name, (0, 0))) for head, own in zip(heads, margins, strict=True)]
        if parts[0][0] is None:
            return None
        if name == "prototypes":
            return torch.cat([part.permute(0, 3, 1, 2) for part, _ in parts], 1).permute(0, 2, 3, 1)
        return torch.cat([functional.pad(part, pad, value=filling) if any(pad) else part for part, pad in parts], 1)

    return Logits(joined("classes", ABSENT), joined("boxes"), joined("extras"), joined("prototypes"))


class Detect(nn.Module):
    def __init__(
        self,
        inputs: Sequence[int],
        classes: int,
        bins: int,
        box_width: int,
        class_width: int,
        extras: int = 0,
        extra_width: int = 0,
        dimensions: int = 0,  # of a keypoint, which only decoding needs
    ) -> None:
        super().__init__()
        self.cv2 = _Branches(inputs, box_width, 4 * bins)
        self.cv3 = _Branches(inputs, class_width, classes)
        self.cv4 = _Branches(inputs, extra_width, extras) if extra_width else None

    def forward(self, *levels: Tensor) -> Logits:
        boxes, classes = self.cv2(levels), self.cv3(levels)
        return Logits(classes, boxes, self.cv4(levels) if self.cv4 else None)


class Segment(Detect):
    def __init__(self, inputs: Sequence[int], prototype_width: int, **settings: int) -> None:
        super().__init__(inputs, **settings)
        layers: dict[str, nn.Module] = {
            "cv1": Conv(inputs[0], prototype_width, 3),
            "upsample": nn.ConvTranspose2d(
                prototype_width, prototype_width, PROTOTYPE_UPSAMPLING, PROTOTYPE_UPSAMPLING
            ),
            "cv2": Conv(prototype_width, prototype_width, 3),
            "cv3": Conv(prototype_width, settings["extras"]),
        }
        self.proto = nn.Sequential(OrderedDict(layers))

    def forward(self, *levels: Tensor) -> Logits:
        return super().forward(*levels)._replace(prototypes=self.proto(levels[0]).permute(0, 2, 3, 1))


class Classify(nn.Module):
    def __init__(self, inputs: Sequence[int], classes: int, class_width: int) -> None:
        super().__init__()
        self.conv = Conv(inputs[0], class_width)
        self.drop = nn.Dropout(0.0)
        self.linear = nn.Linear(class_width, classes)

    def forward(self, features: Tensor) -> Logits:
        return Logits(self.linear(self.drop(self.conv(features).mean(dim=(2, 3))))[:, None])


class _Branches(nn.ModuleList):
    def __init__(self, inputs: Sequence[int], width: int, outputs: int) -> None:
        super().__init__(
            nn.Sequential(Conv(channels, width, 3), Conv(width, width, 3), nn.Conv2d(width, outputs, 1))
            for channels in inputs
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        outputs = (branch(level).permute(0, 2, 3, 1) for branch, level in zip(self, levels, strict=True))
        return torch.cat([output.flatten(1, 2) for output in outputs], dim=1)


HEADS: dict[str, type[nn.Module]] = {
    "Detect": Detect,
    "Segment": Segment,
    "Pose": Detect,
    "OBB": Detect,
    "Classify": Classify,
}
