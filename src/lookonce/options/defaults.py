"""Options that a call does not give itself: those of a `cfg` file, and a model's `overrides`."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from lookonce.errors import UsageError
from lookonce.options.export import ExportOptions
from lookonce.options.modes import TrackOptions, ValOptions
from lookonce.options.parsing import Options
from lookonce.options.serve import ServeOptions
from lookonce.options.shapes import read_shapes
from lookonce.options.train import TrainOptions
from lookonce.options.ultralytics import ULTRALYTICS_OPTIONS
from lookonce.support.documents import read_yaml
from lookonce.support.files import missing

# A run's args.yaml serves as a `cfg`, and is known by one of these keys: ours, and that of ultralytics.
_RUN_MARKS = frozenset({"held_out", "save_dir"})
# Another run takes all but these, which tell what happened or would lead into the old run's folder.
_OF_THAT_RUN = _RUN_MARKS | set("resume project name exist_ok rate_by_epoch norm_momentum average_share square".split())
# Other modes take only these. To them, the run's `conf`, `save` and `batch` would mean something else.
_OF_ITS_DATA = frozenset({"data", "backgrounds", "imgsz", "classes", "single_cls", "tile"})
_MODES = (TrackOptions, ValOptions, TrainOptions, ExportOptions, ServeOptions)
_OF_ANY_MODE = ULTRALYTICS_OPTIONS.union(*((field.name for field in fields(mode)) for mode in _MODES))


def _read_cfg(file: Any, mode: type[Options]) -> dict[str, Any]:
    """Read the options that have a value in a YAML file. From a run's args.yaml, only those that suit the mode."""
    if not (path := Path(str(file)).expanduser()).is_file():
        raise missing(path, "cfg file")
    content = read_yaml(path, typed=True)
    if not isinstance(content, dict) or "backbone" in content:
        raise UsageError(
            f"{path} is not a file of options, with lines such as `epochs: 50`. A model file goes in model=."
        )
    options = {str(name): value for name, value in content.items() if value is not None and name != "cfg"}
    if _RUN_MARKS.isdisjoint(content):
        return options
    names = options.keys() - _OF_THAT_RUN if mode is TrainOptions else options.keys() & _OF_ITS_DATA
    return {name: options[name] for name in names}


def with_defaults(mode: type[Options], given: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Complete a call's options from its `cfg` file, and then from `overrides`.

    Both may hold the options of other modes, which are left out. For train, an option of ultralytics in the file
    stays, so that it is refused if it would matter. So do the file's `model` and `source`, for the command line.
    """
    options = dict(given)
    if not overrides and "cfg" not in options:
        return options
    own = {field.name for field in fields(mode)}
    defaults = {name: value for name, value in overrides.items() if name in own or name not in _OF_ANY_MODE}
    if file := options.pop("cfg", None) or defaults.get("cfg"):
        left_out = _OF_ANY_MODE - own - {"source"} - (ULTRALYTICS_OPTIONS if mode is TrainOptions else set())
        in_file = _read_cfg(file, mode)
        defaults |= {name: value for name, value in in_file.items() if name not in left_out}
        if "zone" in in_file and "zone" not in own:  # roi and mask may name its zones, also where nothing is counted
            zones, merged = read_shapes("zone", in_file["zone"]), defaults | options
            options |= {
                name: read_shapes(name, merged[name], zones)
                for name in own & {"roi", "mask"}
                if merged.get(name) is not None
            }
    defaults.pop("cfg", None)
    return defaults | options
