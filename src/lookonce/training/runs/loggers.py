"""TensorBoard and MLflow, when `log=` asks for them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from importlib.util import find_spec

from lookonce.errors import LookonceError
from lookonce.support.threads import environment_variable
from lookonce.training.job import Job

Logger = Callable[[dict[str, float]], None]  # takes a row of results.csv
_MLFLOW_TELEMETRY = environment_variable("MLFLOW_DISABLE_TELEMETRY")


def check_installed(names: Sequence[str]) -> None:
    for name in names:
        if find_spec(name) is None:
            raise LookonceError(f"log={name} needs that package. Run: pip install {name}")


@contextmanager
def _tensorboard(job: Job) -> Iterator[Logger]:
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(job.folder), purge_step=job.standing.epoch + 1) as writer:

        def log(row: dict[str, float]) -> None:
            for name, value in row.items():
                writer.add_scalar(name, value, int(row["epoch"]))
            writer.flush()

        yield log


@contextmanager
def _mlflow(job: Job) -> Iterator[Logger]:
    """To `MLFLOW_TRACKING_URI`, or else to a database beside the project's runs."""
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
