"""Which values of a network are held in 8 bits, and on what grid."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lookonce.architecture.plan import Plan
from lookonce.architecture.steps import Step
from lookonce.engines.base import EngineSettings, planes_of
from lookonce.engines.runtimes import open_runtime
from lookonce.engines.selection import default_cpu_engine
from lookonce.geometry.types import Array
from lookonce.graph.onnx_graph import write_graph
from lookonce.graph.quantisation import Range
from lookonce.support.console import progress
from lookonce.support.threads import map_ahead
from lookonce.weights.weights import Weights

# A value stays in float where its grid's step is more than this share of its deviation: rare peaks have stretched it.
_COARSEST_STEP = 0.6


def calibrate(weights: Weights, images: Sequence[Array], threads: int, verbose: bool) -> tuple[dict[Step, Range], int]:
    """The ranges, by the images' mean extremes; and how many values were too sensitive to get one."""
    plan, groups = weights.plan, _groups(weights.plan)
    steps = [step for group in groups for step in group if step is not plan.image]
    graph = write_graph(weights.architecture, plan, weights.tensors, steps)
    run = open_runtime(graph, EngineSettings(default_cpu_engine(), "cpu", "fp32", threads, 1))

    def measure(image: Array) -> list[Array]:
        """For each step, 4 × channels: the least, the greatest, the mean and the mean square."""
        rows = (output.reshape(output.shape[1], -1) for output in run(planes_of(image)))
        return [np.stack([x.min(1), x.max(1), x.mean(1), np.einsum("cp,cp->c", x, x) / x.shape[1]]) for x in rows]

    figures = defaultdict(list)
    with progress("Calibrating", len(images), visible=verbose) as update:
        for done, measured in enumerate(map_ahead(measure, images, min(threads, 2)), start=1):
            for step, own in zip(steps, measured, strict=True):
                figures[step].append(own)
            update(done)

    ranges, sensitive = {}, 0
    if not weights.architecture.normalisation:
        ranges[plan.image] = Range(0, 1, np.mean([image.mean(axis=(0, 1)) for image in images], axis=0) / 255)
    for group in (group for group in groups if plan.image not in group):
        lows, highs, means, squares = np.concatenate([figures[step] for step in group], axis=2).transpose(1, 0, 2)
        low, high = min(float(lows.min(axis=1).mean()), 0), max(float(highs.max(axis=1).mean()), 0)
        if (high - low) / 255 > _COARSEST_STEP * np.sqrt(np.median(squares.mean(axis=0) - means.mean(axis=0) ** 2)):
            sensitive += 1
        else:
            ranges |= {step: Range(low, high, np.mean(figures[step], axis=0)[2]) for step in group}
    return ranges, sensitive


def _groups(plan: Plan) -> list[list[Step]]:
    """The inputs of convolutions. Those between which values only move share a grid, and so need no converting.

    The head's last layers, and the branches that run only at a few points, stay in float.
    """
    groups = {step: [step] for step in (plan.image, *plan.steps)}
    for step in (step for step in plan.steps if step.only_moves):
        for source in step.inputs:
            joined = list(dict.fromkeys(groups[source] + groups[step]))
            groups |= dict.fromkeys(joined, joined)
    in_float = plan.sparse_steps | set(plan.outputs)
    convolved = (step.inputs[0] for step in plan.steps if step.operation == "unit" and step not in in_float)
    return list({groups[step][0]: groups[step] for step in convolved}.values())
