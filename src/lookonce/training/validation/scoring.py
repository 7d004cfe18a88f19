"""Validation inside training: the usual path, on an engine that also adds up the loss."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from lookonce.checkpoints.weights import Weights
from lookonce.datasets.dataset import Sample
from lookonce.engines.engine import EngineSettings
from lookonce.engines.selection import Engines
from lookonce.engines.torch.engine import TorchEngine
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.evaluation.validator import Validator
from lookonce.geometry.candidates import Candidates
from lookonce.geometry.instances import Instances
from lookonce.geometry.types import Array
from lookonce.geometry.warping import transform_objects
from lookonce.network.heads.head import HeadOutputs
from lookonce.options.modes import ValOptions
from lookonce.options.train import TrainOptions
from lookonce.tasks import task_named
from lookonce.training.data.image_store import ImageStore
from lookonce.training.job import Data
from lookonce.training.losses import loss_for
from lookonce.training.losses.targets import make_targets
from lookonce.training.ranks import Ranks


class Scorer:
    """Validates weights on a run's validation split."""

    def __init__(
        self, data: Data, options: TrainOptions, store: ImageStore, ranks: Ranks, *, quiet: bool = False
    ) -> None:
        validation = ValOptions(
            engine="torch",
            device=str(ranks.device),
            threads=ranks.threads,
            # Early weights may overflow in fp16. On a GPU, auto is fp16 too, but then changes to fp32.
            precision="auto" if options.requested_precision == "fp16" else options.requested_precision,
            conf=options.conf,
            iou=options.iou,
            nms=options.nms,
            max_det=options.max_det,
            tile=options.tile or 0,
            batch=max(options.batch // ranks.count, 1),
            verbose=options.verbose and ranks.leads,
        )
        classes = np.arange(len(data.names))
        self._validator = Validator(
            task_named(data.task),
            data.val,
            data.names,
            classes,
            validation,
            store.loaded_image,
            quiet=quiet or not ranks.leads,
        )
        self._options, self._ranks = options, ranks

    def score(self, weights: Weights) -> tuple[ScoredSplit, dict[str, float]]:
        """Return the results, and the mean loss terms by name (none under `tile=`).

        Each rank validates its own share of the images, and gets the results of all.
        """
        total, ranks = len(self._validator.samples), self._ranks
        share = slice(total * ranks.rank // ranks.count, total * (ranks.rank + 1) // ranks.count)
        losses: list[Array] = []
        samples = self._validator.samples[share]
        with_loss = partial(_LossEngine, options=self._options, samples=samples, losses=losses)
        engines = Engines(weights, None if weights.tile else with_loss)
        gathered = ranks.gather((self._validator.match(engines, share), losses))
        matches = [image for part, _ in gathered for image in part]
        scored = ScoredSplit(self._validator.samples, matches, self._validator.metrics(matches))
        loss_sums = [batch for _, part in gathered for batch in part]
        if not loss_sums:
            return scored, {}
        means = (np.sum(loss_sums, axis=0) / total).tolist()
        return scored, dict(zip(loss_for(weights, self._options).names, means, strict=True))


class _LossEngine(TorchEngine):
    """A torch engine that also appends each batch's loss terms, times its size, to `losses`.

    It must be given the images of `samples`, in their order.
    """

    def __init__(
        self,
        weights: Weights,
        settings: EngineSettings,
        options: TrainOptions,
        samples: list[Sample],
        losses: list[Array],
    ) -> None:
        super().__init__(weights, settings)
        self._loss = loss_for(weights, options)
        self._waiting, self._losses = samples, losses
        self._size, self._stride, self._task = weights.size, weights.largest_stride, task_named(weights.task)

    def run(self, images: Sequence[Array], conf: float) -> list[Candidates]:
        candidates = super().run(images, conf)
        self._waiting = self._waiting[len(images) :]
        return candidates

    def _outputs(self, batch: Array, indices: list[int]) -> HeadOutputs:
        outputs = super()._outputs(batch, indices)
        targets = make_targets(
            [self._letterboxed_objects(self._waiting[index]) for index in indices], batch.shape[1:3], self._head
        )
        terms = self._loss([outputs], targets.to(self._device))
        self._losses.append(terms.to("cpu", torch.float32).numpy() * len(batch))
        return outputs

    def _letterboxed_objects(self, sample: Sample) -> Instances:
        frame = self._task.framing.fit(sample.shape, self._size, self._stride)
        return transform_objects(sample.objects.for_training(self._task.columns), frame.matrix, frame.padded)
