"""The detection loss, with a term for each positive's mask inside its object's box."""

import torch
from torch import Tensor
from torch.nn import functional

from lookonce.network.heads.head import HeadOutputs
from lookonce.training.losses.assignment import TOP_K
from lookonce.training.losses.detection import DetectionLoss, Positives
from lookonce.training.losses.targets import Targets


class SegmentationLoss(DetectionLoss):
    names = ("box_loss", "seg_loss", "cls_loss", "dfl_loss")

    def _more_terms(self, outputs: HeadOutputs, targets: Targets, positives: Positives) -> dict[str, Tensor]:
        assert positives.extras is not None
        if targets.mask_cells is None or targets.mask_shares is None or targets.mask_owners is None:
            unused = positives.extras.sum() + outputs.prototypes.sum(dtype=torch.float32)  # fp16 would overflow
            return {"seg_loss": 0 * unused}  # every rank needs a gradient
        slots, live = _slots_by_object(positives, len(targets.boxes))
        all_cells = outputs.prototypes.permute(0, 2, 3, 1).flatten(0, 2)
        prototypes = all_cells.index_select(0, targets.mask_cells.clamp(min=0).flatten())
        coefficients = positives.extras.index_select(0, slots[targets.mask_owners].flatten())
        blocks = len(targets.mask_owners)
        # blocks × positives × cells
        masks = coefficients.unflatten(0, (blocks, TOP_K)) @ prototypes.float().unflatten(0, (blocks, -1)).mT
        entropy = functional.binary_cross_entropy_with_logits(
            masks, targets.mask_shares[:, None].expand_as(masks), reduction="none"
        )
        inside = (targets.mask_cells >= 0).float()
        cells = inside.new_zeros(len(live)).index_add_(0, targets.mask_owners, inside.sum(dim=1)).clamp(min=1)
        total = ((entropy * inside[:, None]).sum(dim=2) * (live / cells[:, None])[targets.mask_owners]).sum()
        return {"seg_loss": self._options.box * total / live.sum().clamp(min=1)}


def _slots_by_object(positives: Positives, count: int) -> tuple[Tensor, Tensor]:
    """Return the slots of each object's positives, and which of those entries are used. Both are objects × TOP_K."""
    owners = torch.where(positives.weights > 0, positives.objects, count)
    sizes = owners.new_zeros(count + 1).index_add_(0, owners, torch.ones_like(owners))[:count, None]
    ranks = torch.arange(TOP_K, device=owners.device)
    places = (sizes.cumsum(dim=0) - sizes + ranks).clamp(max=len(owners) - 1)
    return owners.argsort(stable=True)[places], ranks < sizes
