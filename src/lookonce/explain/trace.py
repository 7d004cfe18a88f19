"""One pass of the network, with the values on the way kept."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lookonce.architecture.plan import ABSENT, Plan
from lookonce.engines.base import EngineSettings, planes_of
from lookonce.engines.devices import require_torch
from lookonce.engines.runtimes import open_runtime
from lookonce.engines.selection import default_cpu_engine
from lookonce.engines.sparse_head import widened
from lookonce.geometry.types import Array
from lookonce.graph.onnx_graph import write_graph
from lookonce.support.threads import usable_cores
from lookonce.weights.weights import Weights


@dataclass(frozen=True)
class Trace:
    features: dict[int, Array]  # of some rows: channels × rows × columns
    # As `Logits` has them for one image.
    classes: Array
    boxes: Array | None = None
    extras: Array | None = None
    prototypes: Array | None = None
    pooled: Array | None = None  # of a classifier: the features whose mean it reads


def shown_rows(weights: Weights) -> list[int]:
    """The last row of each stride on the way down, and those that the head reads."""
    rows, deepest = {}, 0
    for index, steps in enumerate(weights.plan.rows[:-1]):
        if steps[-1].stride < deepest:
            break
        rows[deepest := steps[-1].stride] = index
    return sorted({*rows.values(), *weights.architecture.head.sources} - {-1})


def trace(weights: Weights, image: Array) -> Trace:
    """`image` is the network's input: RGB bytes."""
    rows, plan = shown_rows(weights), weights.plan
    if weights.plug_ins:
        require_torch(f"The block '{weights.plug_ins[0]}'")
        from lookonce.explain.learning import trace_in_torch

        return trace_in_torch(weights, image, rows)
    pooled = [step.inputs[0] for step in plan.steps if step.operation == "mean"]
    steps = list(dict.fromkeys([*(plan.rows[row][-1] for row in rows), *plan.outputs, *pooled]))
    settings = EngineSettings(default_cpu_engine(), "cpu", "fp32", usable_cores(), 1)
    run = open_runtime(write_graph(weights.architecture, plan, weights.tensors, steps), settings)
    values = {step: output[0] for step, output in zip(steps, run(planes_of(image)), strict=True)}
    features = {row: values[plan.rows[row][-1]] for row in rows}
    if not plan.levels:
        return Trace(features, values[plan.outputs[0]].reshape(1, -1), pooled=values[pooled[0]])

    def of_all_points(branch: str, filling: float = 0.0) -> Any:
        parts = []
        for level, margins in zip(plan.levels, plan.margins, strict=True):
            if (step := getattr(level, branch)) is None:
                return None
            parts.append(widened(values[step].reshape(step.channels, -1).T, getattr(margins, branch, (0, 0)), filling))
        return np.concatenate(parts)

    classes, boxes, extras = of_all_points("classes", ABSENT), of_all_points("boxes"), of_all_points("extras")
    return Trace(features, classes, boxes, extras, values[plan.whole].transpose(1, 2, 0) if plan.whole else None)


def by_level(values: Array, plan: Plan, shape: tuple[int, int]) -> list[Array]:
    """From a value for each point to rows × columns for each level."""
    grids = [(shape[0] // stride, shape[1] // stride) for stride in plan.strides]
    parts = np.split(values, np.cumsum([rows * columns for rows, columns in grids])[:-1])
    return [part.reshape(grid) for part, grid in zip(parts, grids, strict=True)]
