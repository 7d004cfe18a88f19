"""What differs between tasks, in one small object each."""

from lookonce.architecture.families import unsupported_task
from lookonce.tasks.detect import DETECT
from lookonce.tasks.task import Task

_TASKS = {task.name: task for task in [DETECT]}


def task_named(name: str) -> Task:
    if name not in _TASKS:
        raise unsupported_task(name, f"The task is '{name}'")
    return _TASKS[name]
