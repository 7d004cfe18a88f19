"""The entry point of the command line."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, cast

import lookonce
from lookonce.cli.arguments import MODES, Command, help_text, parse_command
from lookonce.diagnostics import checks
from lookonce.errors import LookonceError, UsageError
from lookonce.labeling.converting import convert
from lookonce.model import YOLO
from lookonce.network.families.family import TASK_SUFFIXES
from lookonce.options.defaults import with_defaults
from lookonce.options.export import BenchmarkOptions
from lookonce.options.modes import CheckOptions, ChecksOptions, DemoOptions, InfoOptions, ZonesOptions
from lookonce.support.console import LOGGER, plural, warn
from lookonce.support.threads import on_sigterm


def main(words: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status: 0; 1 for bad data or a failed run; 2 for a wrong call."""
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if list(words) in (["version"], ["--version"]):
            print(lookonce.__version__)
            status = 0
        else:
            status = _run(parse_command(words))
        print(end="", flush=True)  # so that a failure to write the results is reported here
        return status
    except LookonceError as error:
        LOGGER.error(f"Error: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as after `| head`
        return 141
    except OSError as error:  # a full disk under standard output, or under a library's own files
        LOGGER.error(f"Error: {error.filename or 'Cannot finish'}: {error.strerror or error}.")
        return 1
    finally:
        _flush_or_discard_output()


def _flush_or_discard_output() -> None:
    """Flush standard output, or discard it if that fails, so that Python does not report the failure again at exit."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(command: Command) -> int:
    options: dict[str, Any] = dict(command.options)
    if command.wants_help or command.mode is None:
        if options and not command.wants_help:
            raise UsageError(f"Say what to do: lookonce {'|'.join(MODES)} key=value ...")
        print(help_text(command.mode))
        return 0
    if command.mode == "check":
        from lookonce.cli.check import check

        return check(CheckOptions.parse(options | {"task": command.task}))
    if command.mode == "convert":
        convert(**options, task=cast(Any, command.task))
        return 0
    if command.mode == "demo":
        from lookonce.cli.demo import demo

        return demo(DemoOptions.parse(options))
    if command.mode == "checks":
        ChecksOptions.parse(options)
        checks()
        return 0

    if command.mode == "zones":
        from lookonce.cli.zones import zones

        options = with_defaults(ZonesOptions, options, {})
        options.pop("model", None)
        if (frames := options.pop("source", None)) is None:
            raise UsageError("zones needs a source, such as source=road.mp4.")
        return zones(str(frames), ZonesOptions.parse(options))

    if "cfg" in options:
        options = with_defaults(MODES[command.mode].options, options, {})
        if "model" not in options and "resume" not in options:
            raise UsageError("The cfg file does not say which model to use. Give it, as in model=best.pt.")
    path = options.pop("model", None)
    source = None if command.mode == "optimize" else options.pop("source", None)
    options.pop("stream", None)
    if command.mode == "val" and path and "," in path and not os.path.exists(path):
        path, _, options["against"] = path.partition(",")
    # Check the options before the model is loaded, which may be a download.
    typed = MODES[command.mode].options.typed(options)
    if command.mode in ("predict", "track", "explain") and source is None:
        raise UsageError(f"{command.mode} needs a source, such as source=photo.jpg.")
    has_data = typed.get("data") or typed.get("resume") or (command.mode == "val" and path)  # weights may record it
    if command.mode in ("train", "val") and not has_data:
        raise UsageError(f"{command.mode} needs a dataset, such as data=data.yaml.")
    if command.mode == "optimize" and not typed.keys() & {"data", "source", "resume"}:
        raise UsageError("optimize needs images: data=data.yaml, or without labels source=video.mp4.")
    default_model = f"yolov8n{TASK_SUFFIXES[command.task or 'detect']}"
    if path is None and typed.get("resume"):
        if typed["resume"] is True:
            raise UsageError(f"Say which run to resume, as in resume=runs/detect/{command.mode}.")
        path = f"{default_model}.yaml"  # a placeholder: the run brings its own model
    model = YOLO(path or f"{default_model}.pt", command.task)

    if command.mode in ("predict", "track"):
        return _predict(model, command.mode, str(source), options)
    if command.mode == "info":
        model.info(imgsz=InfoOptions.parse(options).imgsz)
    elif command.mode in ("explain", "label"):
        getattr(model, command.mode)(source, **options)
    elif command.mode == "benchmark":
        from lookonce.cli.benchmark import benchmark

        benchmark(model, BenchmarkOptions.parse(options))
    else:
        getattr(model, command.mode)(**options)
    return 0


def _predict(model: YOLO, mode: str, source: str, options: dict[str, Any]) -> int:
    """Run predict or track to the end of the source, and return the exit status."""
    if options.get("embed"):
        raise UsageError("embed returns vectors, which the command line has no use for. Call model.embed() in Python.")
    results = getattr(model, mode)(source, stream=True, **{"save": True} | options)
    with ExitStack() as stack:
        # A service is stopped by SIGTERM, and its video must then be finished as after Ctrl-C.
        stack.enter_context(on_sigterm(lambda: sys.exit(128 + signal.SIGTERM)))
        stack.callback(_print_counts, model)
        stack.callback(results.close)
        for _ in results:
            pass
    if results.unreadable:
        warn(f"{plural(len(results.unreadable), 'file')} could not be read. The others are done.")
    return 1 if results.unreadable else 0


def _print_counts(model: YOLO) -> None:
    if model.tracking and (table := model.tracking.counts_table()):
        print(table)
