"""The `.pt` checkpoints of the `ultralytics` package, early and recent."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.architecture.model_file import resolve
from lookonce.architecture.plan import unroll
from lookonce.architecture.rows import Activation, Architecture
from lookonce.architecture.steps import MAX_STEPS
from lookonce.errors import LookonceError, ModelError
from lookonce.geometry.types import Array
from lookonce.weights.inert_pickle import Record
from lookonce.weights.storage import as_ancestor
from lookonce.weights.torch_archive import TorchArchive
from lookonce.weights.weights import Weights, usual_size

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError)
_NONSENSE = (ValueError, TypeError, LookupError, AttributeError)


def read_peer_checkpoint(path: Path) -> Weights:
    try:
        with zipfile.ZipFile(path) as file:
            return _read(path, TorchArchive(path, file)).checked(path)
    except LookonceError:
        raise
    except _DAMAGE as error:
        raise ModelError(
            f"{path} is cut short, damaged or not a checkpoint ({error}). Copy or download it again."
        ) from error
    except _NONSENSE as error:
        raise ModelError(
            f"{path} cannot be read as a YOLOv8 checkpoint ({error}). Check that it is the right file."
        ) from error


def _read(path: Path, archive: TorchArchive) -> Weights:
    content = archive.content if isinstance(archive.content, dict) else {"model": archive.content}
    model = content.get("ema") or content.get("model")
    if not isinstance(model, Record) or not isinstance(model.attributes.get("yaml"), dict):
        raise ModelError(
            f"{path} holds no YOLOv8 model with its architecture; it may be a bare state dict. "
            "Use the best.pt or last.pt that training wrote."
        )
    architecture = resolve(model.attributes["yaml"], path)
    modules = _modules_by_name(model)
    tensors = {
        f"{name}.{part}": archive.tensor(tensor)
        for name, module in modules.items()
        for kind in ("_parameters", "_buffers")
        for part, tensor in module.attributes.get(kind, {}).items()
        if tensor is not None and part != "num_batches_tracked"
    }
    architecture = _as_built(architecture, modules, tensors)
    architecture = replace(architecture, normalisation=_normalisation(model.attributes.get("transforms"), archive))
    plan = unroll(architecture)
    units = {step.name for step in plan.steps if step.operation == "unit"}
    _unfuse(tensors, units, architecture.epsilon)
    licence = content.get("license")
    return Weights(
        architecture,
        tensors,
        _class_names(model.attributes.get("names"), architecture.class_count),
        _training_size(content.get("train_args")) or usual_size(plan),
        origin=as_ancestor(path, licence if isinstance(licence, str) else "AGPL-3.0"),
    )


def _modules_by_name(model: Record) -> dict[str, Record]:
    found = [("model", model.attributes["_modules"]["model"])]
    for name, module in found:  # grows as it is walked
        if len(found) > 5 * MAX_STEPS or len(name) > 200:
            raise ValueError("its tree of modules does not end")
        children = module.attributes.get("_modules", {})
        found += [(f"{name}.{part}", child) for part, child in children.items() if child is not None]
    return dict(found)


def _as_built(architecture: Architecture, modules: dict[str, Record], tensors: dict[str, Array]) -> Architecture:
    """Releases have built different networks from one model file, so the modules have the last word."""
    head = architecture.head_name
    if f"{head}.cv3.0.2.weight" in tensors:
        classes, class_width = tensors[f"{head}.cv3.0.2.weight"].shape[:2]
        box_width = tensors[f"{head}.cv2.0.2.weight"].shape[1]
        architecture = architecture.with_head(classes=classes, class_width=class_width, box_width=box_width)
    if f"{head}.cv4.0.2.weight" in tensors:
        extras, extra_width = tensors[f"{head}.cv4.0.2.weight"].shape[:2]
        architecture = architecture.with_head(extras=extras, extra_width=extra_width)
    if f"{head}.proto.upsample.bias" in tensors:
        architecture = architecture.with_head(prototype_width=len(tensors[f"{head}.proto.upsample.bias"]))
    if f"{head}.linear.bias" in tensors:
        architecture = architecture.with_head(classes=len(tensors[f"{head}.linear.bias"]))
    epsilons = {float(module.attributes["eps"]) for module in modules.values() if module.short_name == "BatchNorm2d"}
    if len(epsilons) > 1:
        raise ValueError("its BatchNorm layers differ in eps")
    activations = {
        step.name: Activation(module.short_name, float(module.attributes.get("negative_slope", 0)))
        for step in unroll(architecture).steps
        if step.operation == "unit" and (module := modules.get(f"{step.name}.act"))
    }
    used = list(activations.values())
    usual = max(dict.fromkeys(used), key=used.count)
    others = {unit: activation for unit, activation in activations.items() if activation != usual}
    return replace(
        architecture, epsilon=min(epsilons, default=architecture.epsilon), activation=usual, other_activations=others
    )


def _normalisation(transforms: Any, archive: TorchArchive) -> tuple[tuple[float, ...], ...] | None:
    """Early classifiers carry ImageNet's means and deviations among their transforms."""
    for step in transforms.attributes.get("transforms", []) if isinstance(transforms, Record) else []:
        if isinstance(step, Record) and step.short_name == "Normalize":
            stored = (step.attributes[key] for key in ("mean", "std"))
            mean, deviation = (archive.tensor(part) if isinstance(part, Record) else part for part in stored)
            values = np.array([mean, deviation], float).reshape(2, 3)
            if not (np.isfinite(values).all() and values[1].all()):
                raise ValueError("its normalisation is not valid")
            return tuple(map(tuple, values.tolist())) if (values != [[0], [1]]).any() else None
    return None


def _unfuse(tensors: dict[str, Array], units: set[str], epsilon: float) -> None:
    """A model saved after predicting has BatchNorm folded away. Give it one that only adds the bias."""
    for unit in sorted(units):
        if f"{unit}.conv.bias" in tensors and f"{unit}.bn.bias" not in tensors:
            bias = tensors[f"{unit}.bn.bias"] = tensors.pop(f"{unit}.conv.bias")
            for part, value in (("weight", 1), ("running_mean", 0), ("running_var", 1 - epsilon)):
                tensors[f"{unit}.bn.{part}"] = np.full_like(bias, value)


def _class_names(stored: Any, count: int) -> tuple[str, ...]:
    if isinstance(stored, dict):
        by_index = {int(index): name for index, name in stored.items()}
        stored = [by_index[index] for index in range(len(by_index))]
    names = stored if isinstance(stored, list | tuple) else range(count)
    if not all(isinstance(name, str | int | float) for name in names):
        raise ValueError("its class names are not text")
    return tuple(map(str, names))


def _training_size(arguments: Any) -> int:
    """The arguments are a dict, a namespace, or an OmegaConf node that wraps each value. 0 where they are silent."""
    if isinstance(arguments, Record):
        arguments = arguments.attributes.get("_content", arguments.attributes)
    size = arguments.get("imgsz") if isinstance(arguments, dict) else None
    if isinstance(size, Record):
        size = size.attributes.get("_val")
    sizes = size if isinstance(size, list | tuple) else [size]
    return max((side for side in sizes if type(side) is int and side > 0), default=0)
