"""A few trial steps on a copy, to see whether the usual learning rate harms a model that already works.

The model's score cannot tell: 0.3 may be all that the data allows, or half of it.
"""

from collections.abc import Generator
from dataclasses import replace
from itertools import count

from lookonce.training.data.batch import Batch
from lookonce.training.data.batches import make_batches, training_store
from lookonce.training.data.image_store import ImageStore
from lookonce.training.job import Job
from lookonce.training.loop import TrainingLoop
from lookonce.training.objective import TaskObjective
from lookonce.training.ranks import Ranks
from lookonce.training.schedule import Schedule
from lookonce.training.solver.solver import Solver
from lookonce.training.validation.scoring import Scorer

REHEARSAL_STEPS = 12


def rehearsed_score(job: Job, ranks: Ranks) -> float:
    """Return the fitness after a very short run of the job's recipe, on this process alone."""
    options, weights = job.options, job.weights
    recipe = replace(job.recipe, warmup_epochs=0.25, nbs=options.batch)
    schedule = Schedule(recipe, options.batch, REHEARSAL_STEPS, planned_epochs=1, most_epochs=1, budget=None)
    solver = Solver(weights, TaskObjective(weights, options), schedule, options, ranks)
    batches = make_batches(job, training_store(job), ranks)

    def endless_batches(epoch: int, first_step: int, mixing: bool) -> Generator[Batch]:
        """The rehearsal's one epoch may need more batches than one pass over a small dataset gives."""
        for data_epoch in count():
            yield from batches.of_epoch(data_epoch, 0, mixing=False)

    TrainingLoop(solver, endless_batches, ranks).run()
    results, _ = Scorer(job.data, options, ImageStore(weights), ranks, quiet=True).score(solver.ema_weights())
    return results.metrics.fitness
