"""Finding and loading the model that a user names, and saving one under such a name."""

import os
import tempfile
from pathlib import Path

from lookonce.checkpoints.exported import Exported, Model, graph_file, read_exported
from lookonce.checkpoints.pt_files import no_way_back, read_pt, save_pt
from lookonce.checkpoints.storage import read_weights, save_weights
from lookonce.checkpoints.weights import Weights, initial_weights
from lookonce.errors import LookonceError, ModelError, UsageError
from lookonce.network.families.family import is_official
from lookonce.network.families.unsupported import refuse_by_name
from lookonce.network.model_file import read_model_file
from lookonce.support.console import notice, warn
from lookonce.support.files import cache_folder, missing, write_whole, writing

_OFFICIAL_RELEASE = "v8.4.0"
_TORCH_SUFFIXES = (".pt", ".pth")


def load_model(name: str | os.PathLike[str]) -> tuple[Model, Path]:
    """Load a checkpoint, an export, or untrained weights for a model file. Returns the model and its real path."""
    path = Path(name).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        return initial_weights(read_model_file(path)), path
    path = locate(path)
    if path.suffix.lower() == ".safetensors":
        return read_weights(path), path
    if path.suffix.lower() in _TORCH_SUFFIXES:
        return read_pt(path), path
    if graph := graph_file(path):
        return read_exported(graph), path
    raise ModelError(
        f"{path} is not a model that lookonce reads. Give a .pt, .safetensors or .yaml file, or an export for ONNX, "
        "OpenVINO, TorchScript, NCNN or TFLite."
    )


def load_weights(name: str | os.PathLike[str]) -> tuple[Weights, Path]:
    model, path = load_model(name)
    return as_weights(model), path


def save_model(weights: Weights, name: str | os.PathLike[str]) -> Path:
    """Write a `.pt` or a safetensors file, and return its path. Any other name gets `.safetensors` added."""
    path = Path(name)
    if path.suffix.lower() in _TORCH_SUFFIXES:
        if not save_pt(weights, path):
            warn(no_way_back(path))
        return path
    if path.suffix.lower() != ".safetensors":
        path = path.with_name(f"{path.name}.safetensors")
    save_weights(weights, path)
    return path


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
    if is_official(str(path)):
        cached = cache_folder() / "weights" / path.name
        if not cached.exists():
            _fetch_official(cached)
        return cached
    refuse_by_name(path)
    raise missing(path, "model")


def _fetch_official(target: Path) -> None:
    from lookonce.support.download import check_archive, download, official_url

    url = official_url(_OFFICIAL_RELEASE, target.name)
    notice(f"Downloading {target.name}. These weights are by Ultralytics, under the AGPL-3.0 licence, not lookonce's.")
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            arrived = Path(folder, target.name)
            try:
                arrived.write_bytes(content := download(url, label=target.name))
                check_archive(arrived)
                read_pt(arrived)  # a captive portal's page must not stay in the cache as a model
            except LookonceError as error:
                cause = "What arrived is damaged, or not a checkpoint." if isinstance(error, ModelError) else error
                raise ModelError(
                    f"{cause} Get {url} on another machine, and put it in the current folder or at {target}."
                ) from error
        write_whole(target, content)
