"""Parses the command line, and writes its help."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from lookonce.alternatives import ALTERNATIVES, NotHereError
from lookonce.errors import UsageError, did_you_mean
from lookonce.options.export import BenchmarkOptions, ExportOptions
from lookonce.options.labeling import ConvertOptions, LabelOptions
from lookonce.options.modes import (
    CheckOptions,
    ChecksOptions,
    DemoOptions,
    ExplainOptions,
    InfoOptions,
    PredictOptions,
    TrackOptions,
    ValOptions,
    ZonesOptions,
)
from lookonce.options.optimize import OptimizeOptions
from lookonce.options.parsing import Options
from lookonce.options.serve import ServeOptions
from lookonce.options.train import TrainOptions
from lookonce.tasks import TASKS

_MODEL = {"model=yolov8n.pt": "a YOLOv8, YOLO11 or YOLO26: a .pt or .safetensors file, an export, or a .yaml"}
_SOURCE = {"source": "an image, a video, a folder, a pattern in quotes, a .txt list, a URL, or a camera's number"}
_OPTION = re.compile(r"(?:--)?([A-Za-z_][\w-]*)=(.*)", re.DOTALL)


@dataclass(frozen=True)
class Mode:
    """A command, with its options and what its help says."""

    options: type[Options]
    purpose: str
    example: str
    arguments: Mapping[str, str]  # those that are not options, with their meanings


MODES = {
    "predict": Mode(
        PredictOptions, "find objects in images or video", "model=yolo26n.pt source=photos/", _MODEL | _SOURCE
    ),
    "track": Mode(
        TrackOptions, "follow and count objects in video", "source=road.mp4 line=0,200,640,200", _MODEL | _SOURCE
    ),
    "zones": Mode(
        ZonesOptions,
        "draw a grid, and your lines and zones, on a frame",
        "source=road.mp4 zone=zones.yaml",
        {"source": "an image, a video, a stream's address, or a camera's number"},
    ),
    "val": Mode(ValOptions, "score a model on labelled images", "model=best.pt data=data.yaml", _MODEL),
    "train": Mode(
        TrainOptions, "train a model on labelled images", "model=yolo11n.pt data=data.yaml epochs=50", _MODEL
    ),
    "optimize": Mode(
        OptimizeOptions, "make a model faster, within a budget of accuracy", "model=best.pt data=data.yaml", _MODEL
    ),
    "export": Mode(ExportOptions, "write a model for another runtime", "model=best.pt format=onnx", _MODEL),
    "serve": Mode(ServeOptions, "answer requests over HTTP", "model=best.pt port=8000", _MODEL),
    "benchmark": Mode(
        BenchmarkOptions, "time each engine and precision on this machine", "model=yolov8n.pt data=data.yaml", _MODEL
    ),
    "check": Mode(CheckOptions, "describe a dataset, and name all its errors", "data=data.yaml", {}),
    "label": Mode(
        LabelOptions,
        "pick images, and label them for a person to correct",
        "model=best.pt source=photos/ format=cvat count=100",
        _MODEL | {"source": "a folder, a zip file, a pattern in quotes, a .txt list, or a video"},
    ),
    "convert": Mode(
        ConvertOptions, "write datasets anew: joined, split, or in another format", "data=a,b.zip out=new", {}
    ),
    "explain": Mode(
        ExplainOptions,
        "follow an image through the network, on one page",
        "model=yolov8n.pt source=photo.jpg",
        _MODEL | {"source": "one image"},
    ),
    "info": Mode(InfoOptions, "list a model's layers, shapes and costs", "model=yolov8s.yaml", _MODEL),
    "checks": Mode(ChecksOptions, "list the versions, the CPU's features, the engines, and what is wrong", "", {}),
    "demo": Mode(DemoOptions, "draw a dataset, then train, validate and predict on it", "", {}),
}


@dataclass(frozen=True)
class Command:
    """A parsed command line. The options' values are still text."""

    mode: str | None
    task: str | None
    options: dict[str, str]
    wants_help: bool


def parse_command(words: Sequence[str]) -> Command:
    """Parse `[TASK] MODE key=value --key value --flag`, in any order. `task=` and `mode=` work too."""
    given: dict[str, str] = {}
    remaining = _with_lists_joined(words)
    while remaining:
        word = remaining.pop(0)
        if match := _OPTION.fullmatch(word):
            key, value = match[1], match[2]
        elif word in ("-h", "--help", "help"):
            key, value = "help", ""
        elif word.startswith("--"):
            has_value = remaining and not remaining[0].startswith("--") and not _OPTION.fullmatch(remaining[0])
            key = word[2:]
            value = remaining.pop(0) if has_value else "True"
        elif word in TASKS:
            key, value = "task", word
        elif "mode" not in given:
            if word in ALTERNATIVES and word not in MODES:
                raise NotHereError(word)
            key, value = "mode", word
        elif word in _flags(given["mode"]):
            key, value = word, "True"
        else:
            raise UsageError(f"'{word}' is not an option. Write key=value, and quote patterns and paths with spaces.")
        if given.setdefault(key.replace("-", "_"), value) != value:
            raise UsageError(f"{key} is given twice. Give it once.")
    mode = given.pop("mode", None)
    if mode is not None and mode not in MODES:
        hint = did_you_mean(mode, MODES)
        raise UsageError(f"lookonce has no command '{mode}'.{hint} Its commands are {', '.join(MODES)}.")
    wants_help = given.pop("help", None) is not None
    return Command(mode, given.pop("task", None), given, wants_help)


def _with_lists_joined(words: Sequence[str]) -> list[str]:
    """Rejoin a list such as `classes=[0, 2]`, which the shell splits at its space."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1].endswith(","):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _flags(mode: str) -> set[str]:
    """Name the mode's options that may be written without a value."""
    if mode not in MODES:
        return set()
    return {field.name for field in fields(MODES[mode].options) if isinstance(field.default, bool)}


def help_text(mode: str | None) -> str:
    """Write the help of one command, or of the whole program if `mode` is None."""
    if mode is None:
        commands = _listing({name: entry.purpose for name, entry in MODES.items()})
        more = "Runs YOLOv8, YOLO11 and YOLO26 models. `lookonce COMMAND --help` lists a command's options."
        return f"Usage: lookonce [{'|'.join(TASKS)}] COMMAND key=value ...\n\n{commands}\n\n{more}"
    entry = MODES[mode]
    meanings = dict(entry.arguments)
    for field in sorted(fields(entry.options), key=lambda field: field.name != "data"):
        written = field.name if field.default is None else f"{field.name}={field.default}"
        meanings[written] = field.metadata["meaning"]
    listing = _listing(meanings)
    return f"lookonce {mode}: {entry.purpose}.\n\n  lookonce {mode} {entry.example}\n\n{listing}"


def _listing(meanings: Mapping[str, str]) -> str:
    width = max(map(len, meanings), default=0) + 4
    return "\n".join(
        textwrap.fill(meaning, 100, initial_indent=f"  {name}".ljust(width), subsequent_indent=" " * width)
        for name, meaning in meanings.items()
    )
