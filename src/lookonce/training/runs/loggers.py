"""TensorBoard and MLflow, when `log=` asks for them."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict
from importlib.util import find_spec

from lookonce.errors import LookonceError
from lookonce.support.threads import environment_variable
from lookonce.training.job import Job
from lookonce.training.loop import Callback, TrainingLoop

Logger = Callable[[dict[str, float]], None]  # takes a row of results.csv
_MLFLOW_TELEMETRY = environment_variable("MLFLOW_DISABLE_TELEMETRY")


def check_installed(names: Sequence[str]) -> None:
    for name in names:
        if find_spec(name) is None:
            raise LookonceError(f"log={name} needs that package. Run: pip install {name}")


@contextmanager
def _tensorboard(job: Job) -> Iterator[Logger]:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(job.folder), purge_step=job.progress.epoch + 1) as writer:

        def log(row: dict[str, float]) -> None:
            for name, value in row.items():
                writer.add_scalar(name, value, int(row["epoch"]))
            writer.flush()

        yield log


@contextmanager
def _mlflow(job: Job) -> Iterator[Logger]:
    """Log to `MLFLOW_TRACKING_URI`, or else to a database beside the project's runs."""
    with _MLFLOW_TELEMETRY.borrowed("true"):
        import mlflow

        if not mlflow.is_tracking_uri_set():
            mlflow.set_tracking_uri(f"sqlite:///{(job.folder.parent / 'mlflow.db').as_posix()}")
        if mlflow.active_run() is None:
            mlflow.set_experiment(os.environ.get("MLFLOW_EXPERIMENT_NAME") or job.folder.parent.name or "lookonce")
        with mlflow.start_run(run_name=job.folder.name, nested=mlflow.active_run() is not None):
            mlflow.log_params(asdict(job.options) | job.recipe.to_json())
            # MLflow allows no brackets in a name.
            yield lambda row: mlflow.log_metrics(
                {re.sub(r"[()]", "", name): row[name] for name in row}, int(row["epoch"])
            )


LOGGERS: dict[str, Callable[[Job], AbstractContextManager[Logger]]] = {"tensorboard": _tensorboard, "mlflow": _mlflow}


class Logging(Callback):
    """Sends each row of results.csv to the loggers that `log=` names."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._open_loggers = ExitStack()

    def before_training(self, loop: TrainingLoop) -> None:
        names = self._job.options.log or ()
        self._loggers = [self._open_loggers.enter_context(LOGGERS[name](self._job)) for name in names]

    def after_epoch(self, loop: TrainingLoop) -> None:
        for log in self._loggers:
            log(loop.progress.history[-1])

    def after_training(self, loop: TrainingLoop) -> None:
        self._open_loggers.close()

    def close(self) -> None:
        # Loggers that are still open get the error that ended the loop, so that MLflow marks its run as failed.
        self._open_loggers.__exit__(*sys.exc_info())
