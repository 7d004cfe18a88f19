"""From a model file (YAML: scales, and layers of nominal sizes) to a graph."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lookonce.errors import ModelError, did_you_mean
from lookonce.network.activations import parse_activation
from lookonce.network.assembly import GraphBuilder
from lookonce.network.blocks import BLOCKS
from lookonce.network.custom_blocks import find_block, how_to_register, is_registered, probe
from lookonce.network.families.family import FAMILIES
from lookonce.network.families.unsupported import refuse_by_content, refuse_by_name
from lookonce.network.graph import Graph, naming_layer
from lookonce.network.heads.head import HEADS, HeadConfig
from lookonce.support.documents import read_yaml
from lookonce.support.files import missing

CONFIGS = Path(__file__).with_name("configs")
MAX_LAYERS = 1000


class _Line(NamedTuple):
    """A layer as a model file writes it."""

    sources: Any
    repeats: int
    block: str
    arguments: list[Any]


class _Scale(NamedTuple):
    letter: str | None
    depth: float
    width: float
    max_channels: float

    def channels(self, nominal: Any) -> int:
        if type(nominal) is not int:
            raise ValueError("its first argument is its number of channels")
        return math.ceil(min(nominal, self.max_channels) * self.width / 8) * 8

    def repeats(self, nominal: int) -> int:
        repeats = max(round(nominal * self.depth), 1) if nominal > 1 else 1
        if repeats > MAX_LAYERS:
            raise ValueError(f"it is repeated more than {MAX_LAYERS} times")
        return repeats


def read_model_file(path: Path) -> Graph:
    """Build the graph of a model file.

    `yolov8s-p2.yaml` is that file if there is one, and else `yolov8-p2.yaml`, the user's or ours, at scale s.
    """
    scaled = re.fullmatch(r"(.*?yolov?\d+)([nsmlx])(.*)", path.name)
    generic = path.with_name(scaled[1] + scaled[3]) if scaled else path
    letter = scaled[2] if scaled else None
    for candidate in (path, generic):
        if candidate.is_file():
            return build_graph(read_yaml(candidate, typed=True), candidate, letter)
    if len(path.parts) == 1 and (content := _packaged_config(generic.name)):
        return build_graph(content, path, letter)
    refuse_by_name(path)
    raise missing(path, "model file")


def build_graph(content: Any, origin: Path, scale: str | None = None, depthwise_head: bool | None = None) -> Graph:
    """Build the graph of a model file's parsed content. Raises ModelError, naming `origin`.

    `scale` and `depthwise_head` override what the content implies.
    """
    try:
        return _build_graph(content, origin, scale, depthwise_head)
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelError(f"{origin}: {str(error).rstrip('.')}. See 'Model files' in docs/architecture.md.") from error


def _packaged_config(filename: str) -> dict[str, Any] | None:
    """Read one of our own model files. A task's suffix in the name puts that task's head on the detector."""
    if (CONFIGS / filename).is_file():
        return read_yaml(CONFIGS / filename, typed=True)
    for family in FAMILIES:
        for suffix, task_head in family.task_heads.items():
            detector = CONFIGS / filename.replace(suffix, "", 1)
            if filename.startswith(family.stem) and detector.is_file():
                content = read_yaml(detector, typed=True)
                content["head"][-1][2], content["nc"] = task_head
                return content
    return None


def _build_graph(content: Any, origin: Path, letter: str | None, depthwise_head: bool | None) -> Graph:
    lines = _lines(content)
    built_in = {line.block for line in lines if not is_registered(line.block)}
    refuse_by_content(origin, built_in - BLOCKS.keys() - HEADS.keys(), content)
    if content.get("channels", content.get("ch", 3)) != 3:
        raise ValueError("only models of three input channels are supported")
    *body, last = lines
    if last.block not in HEADS:
        raise ValueError(f"the last layer must be a head, and not {last.block}. The heads are {', '.join(HEADS)}")
    if depthwise_head is None:
        depthwise_head = any(BLOCKS[name].depthwise_head for name in built_in & BLOCKS.keys())

    scale = _scale(content, letter)
    activation = parse_activation(content.get("activation") or "SiLU")
    builder = GraphBuilder(activation, HEADS[last.block].batch_norm_eps, scale.letter)
    for index, line in enumerate(body):
        with naming_layer(index, line.block):
            _add_layer(builder, _sources(index, line.sources), line, scale)
    with naming_layer(len(body), last.block):
        # A checkpoint that was trained on other classes has the new count in `nc`, whatever its line says.
        classes = content.get("nc", last.arguments[0] if last.arguments else 80)
        config = _head_config(last, content, scale, depthwise_head)
        builder.add_head(last.block, _sources(len(body), last.sources), classes, config)
    return builder.graph()


def _lines(content: Any) -> list[_Line]:
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in ("backbone", "head")):
        raise ValueError("a model file needs two lists of layers, 'backbone' and 'head'")
    lines = content["backbone"] + content["head"]
    if not 1 < len(lines) <= MAX_LAYERS:
        raise ValueError(f"a model has from 2 to {MAX_LAYERS} layers")
    for index, line in enumerate(lines):
        if not (isinstance(line, list) and [type(part) for part in line[1:]] == [int, str, list]):
            raise ValueError(f"layer {index} is not of the form [from, repeats, block, [arguments]]")
    return [_Line(*line) for line in lines]


def _scale(content: Mapping[str, Any], letter: str | None) -> _Scale:
    scales = content.get("scales")
    if not scales:
        depth, width = (float(content.get(key, 1)) for key in ("depth_multiple", "width_multiple"))
        return _Scale(letter or content.get("scale"), depth, width, math.inf)
    if not isinstance(scales, dict):
        raise ValueError("'scales' must map letters to [depth, width, max channels]")
    letter = letter or content.get("scale") or next(iter(scales))
    if not isinstance(letter, str) or letter not in scales:
        raise ValueError(f"the scale must be one of those in the file, {list(scales)}")
    depth, width, max_channels = map(float, scales[letter])
    return _Scale(letter, depth, width, max_channels)


def _sources(index: int, written: Any) -> list[int]:
    """Turn a line's `from` into layer numbers. A negative one counts back from the line itself."""
    sources = written if isinstance(written, list) else [written]
    if not sources or not all(type(source) is int and -index - 1 <= source < index for source in sources):
        raise ValueError("it must read earlier layers")
    return [index + source if source < 0 else source for source in sources]


def _add_layer(builder: GraphBuilder, sources: Sequence[int], line: _Line, scale: _Scale) -> None:
    repeats, values = scale.repeats(line.repeats), list(map(_plain_argument, line.arguments))
    if line.block in BLOCKS and not is_registered(line.block):
        names = BLOCKS[line.block].arguments
        if len(values) > len(names):
            raise ValueError(f"it takes at most these arguments: {', '.join(names)}")
        arguments = dict(zip(names, values, strict=False))
        if "channels" in names:
            arguments["channels"] = scale.channels(arguments.get("channels"))
        builder.add_block(line.block, sources, repeats, arguments)
    elif module := find_block(line.block):
        if getattr(module, "scales_channels", False):
            values[:1] = [scale.channels(next(iter(values), None))]
        builder.add_custom_block(probe(line.block, builder.outputs_of(sources), values), sources, repeats)
    else:
        hint = did_you_mean(line.block, BLOCKS) or f" The blocks are {', '.join(BLOCKS)} and, last, a head."
        raise ValueError(f"there is no block '{line.block}'.{hint} Is it your own? {how_to_register(line.block)}")


def _plain_argument(argument: Any) -> Any:
    is_list = isinstance(argument, list | tuple)
    if not all(isinstance(part, str | int | float | None) for part in (argument if is_list else [argument])):
        raise ValueError("a block's arguments are numbers, words and lists of numbers")
    if is_list:
        return list(argument)
    return None if argument == "None" else argument


def _head_config(line: _Line, content: Mapping[str, Any], scale: _Scale, depthwise: bool) -> HeadConfig:
    head = HEADS[line.block]
    arguments = dict(zip(head.arguments, line.arguments[1:], strict=False))
    if "keypoint_shape" in head.arguments:
        written = arguments.get("keypoint_shape")
        shape = content.get("kpt_shape", written if isinstance(written, list) else HeadConfig.keypoint_shape)
        if not isinstance(shape, list | tuple) or list(map(type, shape)) != [int, int]:
            raise ValueError("'kpt_shape' must be [keypoints, 2] or [keypoints, 3]")
        arguments["keypoint_shape"] = tuple(shape)
    end2end = content.get("end2end") or False
    if not isinstance(end2end, bool):
        raise ValueError("'end2end' must be True or False, without quotes")
    config = HeadConfig(content.get("reg_max", HeadConfig.bins), end2end, depthwise, **arguments)
    if "prototype_channels" in head.arguments:
        config = replace(config, prototype_channels=scale.channels(config.prototype_channels))
    return config
