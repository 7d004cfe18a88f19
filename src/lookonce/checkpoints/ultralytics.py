"""The `.pt` checkpoints of the `ultralytics` package, early and recent."""

import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.checkpoints.inert_pickle import Record
from lookonce.checkpoints.storage import as_ancestor
from lookonce.checkpoints.torch_archive import TorchArchive
from lookonce.checkpoints.weights import Weights, default_image_size, initial_weights
from lookonce.errors import LookonceError, ModelError
from lookonce.geometry.types import Array
from lookonce.network.activations import Activation
from lookonce.network.builder import MAX_NODES
from lookonce.network.graph import Graph
from lookonce.network.heads.detect import ONE_TO_ONE
from lookonce.network.model_file import build_graph
from lookonce.network.nodes import Conv, ConvTranspose, Input
from lookonce.network.passes.resizing import with_widths
from lookonce.network.passes.rewriting import map_heads, with_activations, with_normalisation

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError)
_DEPTHWISE_CLASS_KERNEL = re.compile(rf"model\.\d+\.({ONE_TO_ONE})?cv3\.0\.0\.0\.conv\.weight")
_NONSENSE = (ValueError, TypeError, LookupError, AttributeError)


def read_ultralytics_checkpoint(path: Path) -> Weights:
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
            f"{path} cannot be read as an ultralytics checkpoint ({error}). Check that it is the right file."
        ) from error


def _read(path: Path, archive: TorchArchive) -> Weights:
    content = archive.content if isinstance(archive.content, dict) else {"model": archive.content}
    model = content.get("ema") or content.get("model")
    if not isinstance(model, Record) or not isinstance(model.attributes.get("yaml"), dict):
        raise ModelError(
            f"{path} holds no YOLO model with its architecture; it may be a bare state dict. "
            "Use the best.pt or last.pt that training wrote."
        )
    modules = _modules_by_name(model)
    tensors = {
        f"{name}.{part}": archive.tensor(tensor)
        for name, module in modules.items()
        for kind in ("_parameters", "_buffers")
        for part, tensor in module.attributes.get(kind, {}).items()
        if tensor is not None and part != "num_batches_tracked"
    }
    graph = _graph_as_built(path, model.attributes["yaml"], modules, tensors)
    graph = with_normalisation(graph, _input(model.attributes.get("transforms"), archive), _eps(modules, graph))
    _undo_fusing(graph, tensors)
    licence = content.get("license")
    return Weights(
        graph,
        tensors,
        _class_names(model.attributes.get("names"), graph.head.classes),
        _training_size(content.get("train_args")) or default_image_size(graph),
        data=data if isinstance(data := _argument(content.get("train_args"), "data"), str) else None,
        origin=as_ancestor(path, licence if isinstance(licence, str) else "AGPL-3.0"),
    )


def _modules_by_name(model: Record) -> dict[str, Record]:
    found = [("model", model.attributes["_modules"]["model"])]
    for name, module in found:  # grows as it is walked
        if len(found) > 3 * MAX_NODES or len(name) > 200:
            raise ValueError("its tree of modules does not end")
        children = module.attributes.get("_modules", {})
        found += [(f"{name}.{part}", child) for part, child in children.items() if child is not None]
    return dict(found)


def _graph_as_built(
    path: Path, content: dict[str, Any], modules: dict[str, Record], tensors: dict[str, Array]
) -> Graph:
    """Build the graph of a checkpoint's model file, and correct it by what the checkpoint holds.

    Releases have built different heads and activations from one model file, so the modules have the last word.
    """
    has_twins = any(f".{ONE_TO_ONE}" in name for name in tensors)
    is_depthwise = any(map(_DEPTHWISE_CLASS_KERNEL.fullmatch, tensors))
    graph = build_graph(content | {"end2end": has_twins}, path, depthwise_head=is_depthwise)
    _copy_twins_to_missing_branches(graph, tensors)
    if content.get("end2end") and not has_twins:  # so that `nms=False` is refused, and not passed over
        graph = map_heads(graph, lambda head: replace(head, config=replace(head.config, end2end=True)))

    widths = {}
    for node in graph.layers[-1].nodes:
        kernel = next((tensors[name] for name in node.tensor_shapes if name in tensors), None)
        if kernel is not None:
            widths[node.name] = kernel.shape[1 if isinstance(node, ConvTranspose) else 0]
    activations = {
        node.name: Activation(module.short_name, float(module.attributes.get("negative_slope", 0)))  # type: ignore[arg-type]
        for node in graph.nodes.values()
        if (module := modules.get(f"{node.name}.act"))
    }
    return with_activations(with_widths(graph, widths), activations)


def _copy_twins_to_missing_branches(graph: Graph, tensors: dict[str, Array]) -> None:
    """Use the one-to-one branches as the ordinary ones too, where a fused checkpoint holds only those."""
    if graph.head.one_to_one and f"{graph.head.levels[0].classes.name}.weight" not in tensors:
        tensors |= {name.replace(ONE_TO_ONE, ""): tensor for name, tensor in tensors.items() if ONE_TO_ONE in name}


def _eps(modules: dict[str, Record], graph: Graph) -> float:
    values = {float(module.attributes["eps"]) for module in modules.values() if module.short_name == "BatchNorm2d"}
    if len(values) > 1:
        raise ValueError("its BatchNorm layers differ in eps")
    return min(values, default=graph.batch_norm_eps)


def _input(transforms: Any, archive: TorchArchive) -> Input:
    """Describe the input. Early classifiers carry ImageNet's means and deviations among their transforms."""
    for transform in transforms.attributes.get("transforms", []) if isinstance(transforms, Record) else []:
        if isinstance(transform, Record) and transform.short_name == "Normalize":
            stored = (transform.attributes[key] for key in ("mean", "std"))
            mean, std = (archive.tensor(part) if isinstance(part, Record) else part for part in stored)
            return Input(mean=tuple(map(float, mean)), std=tuple(map(float, std)))
    return Input()


def _undo_fusing(graph: Graph, tensors: dict[str, Array]) -> None:
    """Restore what a model that was saved after predicting lacks.

    A folded convolution gets a BatchNorm that only adds its bias. Auxiliary tensors, which nothing reads, start anew.
    """
    for node in graph.nodes.values():
        if isinstance(node, Conv) and f"{node.name}.conv.bias" in tensors and f"{node.name}.bn.bias" not in tensors:
            bias = tensors[f"{node.name}.bn.bias"] = tensors.pop(f"{node.name}.conv.bias")
            for part, value in (("weight", 1), ("running_mean", 0), ("running_var", 1 - node.eps)):
                tensors[f"{node.name}.bn.{part}"] = np.full_like(bias, value)
    outputs = [node for head in graph.head.branch_sets for node in head.outputs]
    needed = {name for node in graph.nodes_for(outputs) for name in node.tensor_shapes}
    if missing := [name for name in graph.tensor_shapes if name not in tensors and name not in needed]:
        initial = initial_weights(graph).tensors
        tensors |= {name: initial[name] for name in missing}


def _class_names(stored: Any, count: int) -> tuple[str, ...]:
    if isinstance(stored, dict):
        by_index = {int(index): name for index, name in stored.items()}
        stored = [by_index[index] for index in range(len(by_index))]
    names = stored if isinstance(stored, list | tuple) else range(count)
    if not all(isinstance(name, str | int | float) for name in names):
        raise ValueError("its class names are not text")
    return _with_imagenet_names(tuple(map(str, names)))


def _with_imagenet_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """Give words for WordNet's ids, which the official classifiers store. Each is the first lemma in WordNet 3.0."""
    if not all(re.fullmatch(r"n\d{8}", name) for name in names):
        return names
    words = dict(map(str.split, Path(__file__).with_name("imagenet.txt").read_text("utf-8").splitlines()))
    return tuple(words.get(name, name) for name in names)


def _argument(arguments: Any, name: str) -> Any:
    """Read a training option from a dict, a namespace, or an OmegaConf node that wraps each value."""
    if isinstance(arguments, Record):
        arguments = arguments.attributes.get("_content", arguments.attributes)
    value = arguments.get(name) if isinstance(arguments, dict) else None
    return value.attributes.get("_val") if isinstance(value, Record) else value


def _training_size(arguments: Any) -> int:
    """Read `imgsz`, or 0."""
    size = _argument(arguments, "imgsz")
    sizes = size if isinstance(size, list | tuple) else [size]
    return max((side for side in sizes if type(side) is int and side > 0), default=0)
