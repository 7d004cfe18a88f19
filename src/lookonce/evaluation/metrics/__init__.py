"""The metrics that `val` and `train` return."""

from collections.abc import Callable
from typing import TypeAlias

from lookonce.evaluation.metrics.classification import ClassMetrics
from lookonce.evaluation.metrics.objects import ObjectMetrics

Metrics: TypeAlias = ObjectMetrics | ClassMetrics
# By `Task.metrics`. Each takes the task, the images' matches, the class names and the speed.
METRICS: dict[str, Callable[..., Metrics]] = {"objects": ObjectMetrics, "classes": ClassMetrics}
