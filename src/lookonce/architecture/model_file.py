"""From a model file (YAML: scales, and rows of nominal sizes) to a resolved architecture."""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from lookonce.architecture.families import refuse_other_families
from lookonce.architecture.heads import HEADS
from lookonce.architecture.plan import Unroller, naming_row, unroll
from lookonce.architecture.plugins import find_block, how_to_register, is_registered, probe
from lookonce.architecture.rows import Activation, Architecture, Row
from lookonce.errors import ModelError, did_you_mean
from lookonce.support.documents import MAX_YAML_BYTES, parse_yaml, read_text
from lookonce.support.files import missing

CONFIGS = Path(__file__).with_name("configs")
MAX_ROWS = 1000

# Each block's arguments in the order of a row, with their defaults.
_CHAINED = {"channels": None, "shortcut": True, "groups": 1, "expansion": 0.5}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "Conv": {
        "channels": None,
        "kernel": 1,
        "stride": 1,
        "padding": None,
        "groups": 1,
        "dilation": 1,
        "activation": True,
    },
    "DWConv": {"channels": None, "kernel": 1, "stride": 1, "dilation": 1, "activation": True},
    "Bottleneck": {"channels": None, "shortcut": True, "groups": 1, "kernels": [3, 3], "expansion": 0.5},
    "C2f": _CHAINED | {"shortcut": False},
    "C2": _CHAINED,
    "C3": _CHAINED,
    "SPPF": {"channels": None, "kernel": 5},
    "SPP": {"channels": None, "kernels": [5, 9, 13]},
    "nn.Upsample": {"size": None, "factor": 2, "mode": "nearest"},
    "Concat": {"axis": 1},
}
_ONLY_VALUES = {"size": None, "mode": "nearest", "axis": 1}
# Any of our detectors' files takes these heads in place of its own, with so many classes.
_OTHER_HEADS = {"-seg": ("Segment", 80), "-pose": ("Pose", 1), "-obb": ("OBB", 80)}


class _Multiples(NamedTuple):
    depth: float
    width: float
    most_channels: float

    def channels(self, nominal: Any) -> int:
        if type(nominal) is not int:
            raise ValueError("its first argument is its number of channels")
        return math.ceil(min(nominal, self.most_channels) * self.width / 8) * 8


def read_model_file(path: Path) -> Architecture:
    """`yolov8s-p2.yaml` is that file if there is one, and else `yolov8-p2.yaml`, the user's or ours, at scale s."""
    letter = re.search(r"(?<=yolov\d)[nsmlx]", path.name)
    generic = path.with_name(path.name[: letter.start()] + path.name[letter.end() :]) if letter else path
    found = next((candidate for candidate in [path, generic] if candidate.is_file()), None)
    suffix = re.search("|".join(_OTHER_HEADS), generic.name) if found is None else None
    if found is None and len(path.parts) == 1:
        found = CONFIGS / (generic.name.replace(suffix[0], "", 1) if suffix else generic.name)
    if found is None or not found.is_file():
        refuse_other_families(path, blocks=set())
        raise missing(path, "model file")
    content = parse_yaml(read_text(found, MAX_YAML_BYTES), found, typed=True)
    if suffix:
        content["head"][-1][2], content["nc"] = _OTHER_HEADS[suffix[0]]
    return resolve(content, found, scale=letter[0] if letter else None)


def resolve(content: Any, origin: Path, scale: str | None = None) -> Architecture:
    try:
        architecture = _resolve(content, origin, scale)
        unroll(architecture)
    except (ValueError, TypeError, OverflowError) as error:
        raise ModelError(f"{origin}: {str(error).rstrip('.')}. See 'Model files' in docs/architecture.md.") from error
    return architecture


def class_width(architecture: Architecture, classes: int) -> int:
    """The standard hidden width of the class branch, for so many classes."""
    return _class_width(architecture.head.block, _first_level_channels(architecture), classes)


def with_keypoints(architecture: Architecture, count: int, dimensions: int) -> Architecture:
    if architecture.keypoint_shape == (count, dimensions):
        return architecture
    extras = _extra_branch(_first_level_channels(architecture), count * dimensions)
    return architecture.with_head(dimensions=dimensions, **extras)


def _first_level_channels(architecture: Architecture) -> int:
    return Unroller(architecture.rows[:-1]).inputs(architecture.head.sources)[0].channels


def _resolve(content: Any, origin: Path, scale: str | None) -> Architecture:
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in ("backbone", "head")):
        raise ValueError("a model file needs two lists of rows, 'backbone' and 'head'")
    lines = content["backbone"] + content["head"]
    if not 1 < len(lines) <= MAX_ROWS:
        raise ValueError(f"a model has from 2 to {MAX_ROWS} rows")
    for index, line in enumerate(lines):
        if not (isinstance(line, list) and [type(part) for part in line[1:]] == [int, str, list]):
            raise ValueError(f"row {index} is not of the form [from, repeats, block, [arguments]]")
    refuse_other_families(origin, {line[2] for line in lines if not is_registered(line[2])}, content)
    if content.get("channels", content.get("ch", 3)) != 3:
        raise ValueError("only models of three input channels are supported")

    multiples, body = _multiples(content, scale), Unroller()
    rows: list[Row] = []
    other_activations: dict[str, Activation] = {}
    for index, line in enumerate(lines[:-1]):
        row = _resolve_row(body, line, multiples)
        if (stated := row.settings.pop("activation", True)) is not True:
            other_activations |= dict.fromkeys(row.module_names(index), _activation(stated or "Identity"))
        rows.append(row)
        body.add(row)
    rows.append(_resolve_head(body, lines[-1], multiples, content))
    epsilon = 1e-5 if rows[-1].block == "Classify" else 1e-3
    return Architecture(tuple(rows), epsilon, _activation(content.get("activation") or "SiLU"), other_activations)


def _multiples(content: dict[str, Any], scale: str | None) -> _Multiples:
    scales = content.get("scales")
    if not scales:
        return _Multiples(float(content.get("depth_multiple", 1)), float(content.get("width_multiple", 1)), math.inf)
    if not isinstance(scales, dict):
        raise ValueError("'scales' must map letters to [depth, width, most channels]")
    scale = scale or content.get("scale") or next(iter(scales))
    if not isinstance(scale, str) or scale not in scales:
        raise ValueError(f"the scale must be one of those in the file, {list(scales)}")
    depth, width, most = map(float, scales[scale])
    return _Multiples(depth, width, most)


def _sources(index: int, written: Any) -> tuple[int, ...]:
    sources = written if isinstance(written, list) else [written]
    if not sources or not all(type(source) is int and -index - 1 <= source < index for source in sources):
        raise ValueError(f"row {index} must read earlier rows")
    return tuple(index + source if source < 0 else source for source in sources)


def _resolve_row(body: Unroller, line: list[Any], multiples: _Multiples) -> Row:
    index, (written_sources, repeats, block, arguments) = len(body.rows), line
    sources, copies = _sources(index, written_sources), max(round(repeats * multiples.depth), 1) if repeats > 1 else 1
    if copies > MAX_ROWS:
        raise ValueError(f"row {index} is repeated more than {MAX_ROWS} times")
    if block not in _ARGUMENTS:
        if (plug_in := find_block(block)) is None:
            hint = did_you_mean(block, _ARGUMENTS) or f" The blocks are {', '.join(_ARGUMENTS)} and, last, a head."
            raise ValueError(
                f"row {index}: there is no block '{block}'.{hint} Is it your own? {how_to_register(block)}"
            )
        with naming_row(index, block):
            arguments = list(map(_plain_argument, arguments))
            if getattr(plug_in, "scales_channels", False):
                arguments[:1] = [multiples.channels(next(iter(arguments), None))]
            return Row(block, sources, probe(block, body.inputs(sources), arguments), copies)
    defaults = _ARGUMENTS[block]
    if len(arguments) > len(defaults):
        raise ValueError(f"row {index}: {block} takes at most these arguments: {', '.join(defaults)}")
    settings = defaults | dict(zip(defaults, map(_plain_argument, arguments), strict=False))
    for name, only in _ONLY_VALUES.items():
        if settings.pop(name, only) != only:
            raise ValueError(f"row {index}: the {name} of {block} must be {only}")
    if "channels" in settings:
        with naming_row(index, block):
            settings["channels"] = multiples.channels(settings["channels"])
    if block in ("C2f", "C2", "C3"):
        settings["depth"], copies = copies, 1
    return Row(block.removeprefix("nn."), sources, settings, copies)


def _plain_argument(argument: Any) -> Any:
    parts = list(argument) if isinstance(argument, list | tuple) else [argument]
    if not all(isinstance(part, str | int | float | None) for part in parts):
        raise ValueError("a block's arguments are numbers, words and lists of numbers")
    return parts if isinstance(argument, list | tuple) else None if argument == "None" else argument


def _resolve_head(body: Unroller, line: list[Any], multiples: _Multiples, content: dict[str, Any]) -> Row:
    written_sources, _, block, arguments = line
    if block not in HEADS:
        raise ValueError(f"the last row must be a head: {', '.join(HEADS)}")
    # A checkpoint trained on other classes has the new count in `nc`, whatever its row says.
    classes, bins = content.get("nc", arguments[0] if arguments else 80), content.get("reg_max", 16)
    if type(classes) is not int or type(bins) is not int or bins < 2:
        raise ValueError("'nc' must be the number of classes, and 'reg_max' a number of bins from 2")
    sources = _sources(len(body.rows), written_sources)
    channels = body.inputs(sources)[0].channels
    settings = {"classes": classes, "class_width": _class_width(block, channels, classes)}
    if block != "Classify":
        settings |= {"bins": bins, "box_width": max(16, channels // 4, 4 * bins)}
    if block == "Segment":
        masks, width = arguments[1:3] + [32, 256][len(arguments[1:]) :]
        settings |= _extra_branch(channels, masks) | {"prototype_width": multiples.channels(width)}
    elif block == "Pose":
        shape = content.get("kpt_shape", next((part for part in arguments if isinstance(part, list)), [17, 3]))
        if not isinstance(shape, list | tuple) or list(map(type, shape)) != [int, int]:
            raise ValueError("'kpt_shape' must be [keypoints, 2] or [keypoints, 3]")
        settings |= _extra_branch(channels, shape[0] * shape[1]) | {"dimensions": shape[1]}
    elif block == "OBB":
        settings |= _extra_branch(channels, 1)
    return Row(block, sources, settings)


def _class_width(head: str, channels: int, classes: int) -> int:
    return 1280 if head == "Classify" else max(channels, min(classes, 100))


def _extra_branch(channels: int, outputs: int) -> dict[str, int]:
    return {"extras": outputs, "extra_width": max(channels // 4, outputs)}


def _activation(written: Any) -> Activation:
    """From text such as `nn.LeakyReLU(0.1)`, which is matched and never evaluated."""
    pattern = r"(?:torch\.)?(?:nn\.)?(\w+)(?:\((?:negative_slope=)?([\d.]*),? ?(?:(?:inplace=)?True)?\))?"
    match = re.fullmatch(pattern, written) if isinstance(written, str) else None
    if match is None:
        raise ValueError("an activation is written like nn.ReLU() or nn.LeakyReLU(0.1)")
    return Activation(match[1], float(match[2] or 0.01) if match[1] == "LeakyReLU" else 0.0)
