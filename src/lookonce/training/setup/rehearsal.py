"""Whether training harder would help a model that already works. Its score cannot tell: 0.3 may be all that the data
allows, or half of it. So a few steps are tried on a copy."""

from dataclasses import replace
from itertools import chain, count, islice

from lookonce.training.data.batches import make_batches, training_store
from lookonce.training.data.image_store import ImageStore
from lookonce.training.distributed.ranks import Ranks
from lookonce.training.job import Job
from lookonce.training.losses import loss_for
from lookonce.training.solver.schedule import Schedule
from lookonce.training.solver.solver import Learner
from lookonce.training.validation.scoring import Scorer

REHEARSAL_STEPS = 12


def rehearsed_score(job: Job, ranks: Ranks) -> float:
    """The fitness after a very short run of the job's recipe, on this process alone."""
    options, weights = job.options, job.weights
    recipe = replace(job.recipe, warmup_epochs=0.25, nbs=options.batch)
    schedule = Schedule(recipe, options.batch, REHEARSAL_STEPS, planned_epochs=1, most_epochs=1, budget=None)
    learner = Learner(weights, schedule, loss_for(weights, options), options, ranks)
    batches = make_batches(job, training_store(job), ranks)
    endless = chain.from_iterable(batches.of_epoch(epoch, 0, mixing=False) for epoch in count())
    for step, (pixels, targets) in enumerate(islice(endless, REHEARSAL_STEPS)):
        learner.step(pixels, targets, step / REHEARSAL_STEPS)
    rehearsed = replace(weights, tensors=learner.averaged_tensors())
    return Scorer(job.data, options, ImageStore(weights), ranks, quiet=True).score(rehearsed)[0].metrics.fitness
