"""Finding and loading the model that a user names."""

import os
import tempfile
from pathlib import Path

from lookonce.checkpoints.exported import Exported, Model, graph_file, read_exported
from lookonce.checkpoints.storage import read_weights
from lookonce.checkpoints.ultralytics import read_ultralytics_checkpoint
from lookonce.checkpoints.weights import Weights, initial_weights
from lookonce.errors import LookonceError, ModelError, UsageError
from lookonce.network.families.family import is_official
from lookonce.network.families.unsupported import refuse_by_name
from lookonce.network.model_file import read_model_file
from lookonce.support.console import notice
from lookonce.support.files import cache_folder, missing, write_whole, writing

OFFICIAL_URL = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


def load_model(name: str | os.PathLike[str]) -> tuple[Model, Path]:
    """Load a checkpoint, an export, or untrained weights for a model file. Returns the model and its real path."""
    path = Path(name).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        return initial_weights(read_model_file(path)), path
    path = locate(path)
    if path.suffix.lower() == ".safetensors":
        return read_weights(path), path
    if path.suffix.lower() in (".pt", ".pth"):
        return read_ultralytics_checkpoint(path), path
    if graph := graph_file(path):
        return read_exported(graph), path
    raise ModelError(
        f"{path} is not a model that lookonce reads. Give a .pt, .safetensors or .yaml file, or an export for ONNX, "
        "OpenVINO, TorchScript or NCNN."
    )


def load_weights(name: str | os.PathLike[str]) -> tuple[Weights, Path]:
    model, path = load_model(name)
    return as_weights(model), path


def as_weights(model: Model) -> Weights:
    """Return the model if it is weights, and raise UsageError if it is an export."""
    if isinstance(model, Exported):
        raise UsageError(
            f"{model.path} is an export, which can only predict, track and validate. Use the weights that it came from."
        )
    return model


def locate(path: Path) -> Path:
    """Find the file that a name means. An official name is downloaded into the cache."""
    if not path.suffix and is_official(f"{path}.pt"):
        path = path.with_suffix(".pt")
    if path.exists():
        return path
    if path.suffix == ".pt" and (sibling := path.with_suffix(".safetensors")).exists():
        notice(f"Using {sibling} for {path.name}: lookonce saves its weights as safetensors.")
        return sibling
    if is_official(str(path)):
        cached = cache_folder() / "weights" / path.name
        if not cached.exists():
            _fetch_official(cached)
        return cached
    refuse_by_name(path)
    raise missing(path, "model")


def _fetch_official(target: Path) -> None:
    from lookonce.support.download import check_archive, download

    url = f"{(os.environ.get('LOOKONCE_WEIGHTS_URL') or OFFICIAL_URL).rstrip('/')}/{target.name}"
    notice(f"Downloading {target.name}. These weights are by Ultralytics, under the AGPL-3.0 licence, not lookonce's.")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            arrived = Path(folder, target.name)
            try:
                arrived.write_bytes(content := download(url, label=target.name))
                check_archive(arrived)
                read_ultralytics_checkpoint(arrived)  # a captive portal's page must not stay in the cache as a model
            except LookonceError as error:
                cause = "What arrived is damaged, or not a checkpoint." if isinstance(error, ModelError) else error
                raise ModelError(
                    f"{cause} Get {url} on another machine, and put it in the current folder or at {target}."
                ) from error
        write_whole(target, content)
