"""A run's report: its curves after every epoch, and the whole analysis of its best weights at the end."""

from dataclasses import replace

import numpy as np

from lookonce.evaluation.analysis.analyser import Analysis
from lookonce.evaluation.analysis.figures import Figures, title_of
from lookonce.evaluation.scored_split import ScoredSplit
from lookonce.media.loaded import LoadedImage
from lookonce.report.page import picture_address
from lookonce.report.writing import sparing_the_result, write_figures, write_report
from lookonce.results.contact_sheet import contact_sheet
from lookonce.training.data.augmentation import Augmenter
from lookonce.training.job import Job

_SAMPLES = 8


class RunReport:
    def __init__(self, job: Job, augmenter: Augmenter) -> None:
        self._job, data = job, job.data
        split = "held-out" if data.held_out else job.options.split
        name = f"{job.folder.name}/weights/best.safetensors"
        self._heading = Figures(
            name,
            title_of(data.source),
            data.task,
            split=split,
            imgsz=job.weights.image_size,
            tile=job.weights.tile,
            least_conf=job.options.conf,
        )
        mixes = (
            job.schedule.mixes_images(0) and (job.recipe.mosaic or job.options.mixup) and job.weights.graph.head.levels
        )
        phases = {"Early epochs": True, "The last epochs": False} if mixes else {"Every epoch": False}
        phases = {"Every epoch": True} if mixes and not job.recipe.close_mosaic else phases
        self._batches = {title: self._sheet(augmenter, mixing) for title, mixing in phases.items()}

    def _sheet(self, augmenter: Augmenter, mixing: bool) -> str:
        random, entries = np.random.default_rng(self._job.options.seed), []
        for index in random.permutation(len(augmenter.samples))[:_SAMPLES].tolist():
            pixels, objects = augmenter.sample(index, random, mixing=mixing)
            entries.append(("", LoadedImage("", np.ascontiguousarray(pixels[..., ::-1]), augmenter.canvas), objects))
        return picture_address(
            contact_sheet(entries, dict(enumerate(self._job.data.names)), self._job.weights.skeleton)
        )

    def write(self, history: list[dict[str, float]], best_epoch: int | None, best: ScoredSplit | None = None) -> None:
        figures = replace(self._heading, history=history, best_epoch=best_epoch)
        with sparing_the_result():
            if best is None:
                write_figures(self._job.folder, figures, self._batches)
            else:
                write_report(self._job.folder, Analysis(figures, best, self._job.data.source), self._batches)
