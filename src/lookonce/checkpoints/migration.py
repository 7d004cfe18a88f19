"""Bringing the document of an earlier format version up to today's. docs/formats.md lists the differences."""

import re
from collections.abc import Mapping
from typing import Any

from lookonce.geometry.types import Array
from lookonce.network.activations import Activation
from lookonce.network.assembly import GraphBuilder
from lookonce.network.graph import Graph, layer_name, naming_layer
from lookonce.network.heads.head import HeadConfig
from lookonce.network.nodes import CustomBlock, Input
from lookonce.network.passes.resizing import with_widths
from lookonce.network.passes.rewriting import with_activations, with_normalisation
from lookonce.network.serialisation import graph_to_json

# In version 2, a head's settings gave the widths of the convolutions with these names.
_HEAD_WIDTHS = {
    "box_width": r"cv2\.\d+\.[01]",
    "class_width": r"cv3\.\d+\.[01]|conv",
    "extra_width": r"cv4\.\d+\.[01]",
}


def migrated(document: dict[str, Any], tensors: dict[str, Array]) -> dict[str, Any]:
    """Migrate the document and the tensors of a weights file or of a resumable run in place. Returns the document."""
    if document["format_version"] < 2:
        _from_version_1(document)
    if document["format_version"] < 3:
        _from_version_2(document, tensors)
    return document


def _from_version_1(document: dict[str, Any]) -> None:
    weights = document.get("weights", document)
    weights["skeleton"] = weights["tile"] = weights["architecture"]["normalisation"] = None
    if "recipe" in document:
        document["kept"] = None
        document["recipe"] |= {"erasing": 0.0, "auto_augment": "off"}


def _from_version_2(document: dict[str, Any], tensors: dict[str, Array]) -> None:
    for weights in (document.get("weights", document), document.get("kept")):
        if weights:
            weights["graph"] = graph_to_json(graph_of_version_2(weights.pop("architecture")))
    if "recipe" in document:
        del document["recipe"]["head_rate"]
        document["progress"] = document.pop("standing")
        for name in [name for name in tensors if name.startswith("average/")]:
            tensors[name.replace("average/", "ema/", 1)] = tensors.pop(name)
        loss_scale, growth_tracker = tensors.pop("scale"), tensors.pop("finite_run")
        if loss_scale != 1:  # 1 stood for a run without fp16
            tensors |= {"loss_scale": loss_scale, "growth_tracker": growth_tracker}


def graph_of_version_2(architecture: Mapping[str, Any]) -> Graph:
    """Build the graph that version 2 described by its blocks and their settings."""
    builder = GraphBuilder(Activation(**architecture["activation"]), float(architecture["epsilon"]))
    patterns: dict[str, int] = {}
    for index, row in enumerate(architecture["rows"]):
        with naming_layer(index, row["block"]):
            _add_row(builder, row)
        for setting, names in _HEAD_WIDTHS.items():
            if setting in row["settings"]:
                patterns[rf"{re.escape(layer_name(index))}\.(?:{names})"] = row["settings"][setting]
    graph = builder.graph()
    widths = {name: width for pattern, width in patterns.items() for name in graph.nodes if re.fullmatch(pattern, name)}
    activations = {name: Activation(**stored) for name, stored in architecture["other_activations"].items()}
    graph = with_activations(with_widths(graph, widths), activations)
    if normalisation := architecture["normalisation"]:
        mean, std = (tuple(map(float, part)) for part in normalisation)
        graph = with_normalisation(graph, Input(mean=mean, std=std), graph.batch_norm_eps)
    return graph


def _add_row(builder: GraphBuilder, row: Mapping[str, Any]) -> None:
    block, settings, sources = row["block"], dict(row["settings"]), [source for source, _ in row["sources"]]
    if "tensors" in settings:
        node = CustomBlock(
            name=block,
            block=block,
            arguments=tuple(settings["arguments"]),
            in_channels=tuple(source.channels for source in builder.outputs_of(sources)),
            channels=settings["channels"],
            output_stride=settings["stride"],
            tensors={name: tuple(shape) for name, shape in settings["tensors"].items()},
        )
        builder.add_custom_block(node, sources, row["copies"])
    elif "classes" in settings:
        builder.add_head(block, sources, settings["classes"], _head_config(settings))
    else:
        repeats = settings.pop("depth", row["copies"])
        builder.add_block("nn.Upsample" if block == "Upsample" else block, sources, repeats, settings)


def _head_config(settings: Mapping[str, int]) -> HeadConfig:
    bins = settings.get("bins", HeadConfig.bins)
    if "prototype_width" in settings:
        return HeadConfig(bins, masks=settings["extras"], prototype_channels=settings["prototype_width"])
    if "dimensions" in settings:
        return HeadConfig(bins, keypoint_shape=(settings["extras"] // settings["dimensions"], settings["dimensions"]))
    return HeadConfig(bins)
