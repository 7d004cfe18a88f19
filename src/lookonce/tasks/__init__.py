"""The registry of tasks. Each is a `Task` in a module of its own, and is listed in `TASKS`."""

from lookonce.errors import UsageError, did_you_mean
from lookonce.tasks.classify import CLASSIFY
from lookonce.tasks.detect import DETECT
from lookonce.tasks.obb import OBB
from lookonce.tasks.pose import POSE
from lookonce.tasks.segment import SEGMENT
from lookonce.tasks.task import Task

TASKS = {task.name: task for task in (DETECT, SEGMENT, POSE, OBB, CLASSIFY)}


def task_named(name: str) -> Task:
    """Look up a task. Raises `UsageError` for an unknown name."""
    if name not in TASKS:
        raise UsageError(f"There is no task '{name}'.{did_you_mean(name, TASKS)} The tasks are {', '.join(TASKS)}.")
    return TASKS[name]
