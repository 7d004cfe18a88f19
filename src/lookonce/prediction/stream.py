"""The predict mode: a source in; results, lines and files out."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from lookonce.engines.selection import Engines
from lookonce.errors import DataError
from lookonce.media.output import show_image
from lookonce.media.sources import Input, find_inputs
from lookonce.options.modes import PredictOptions
from lookonce.prediction.outputs import OutputFolders, drawn, save_outputs
from lookonce.prediction.predictor import Predictor, Unreadable
from lookonce.results.result import Result
from lookonce.support.console import notice, plural
from lookonce.support.threads import map_ahead


class ResultStream(Iterator[Result]):
    """Results in the source's order, made a few ahead of the one that is asked for."""

    def __init__(
        self, engines: Engines, names: dict[int, str], source: Any, options: PredictOptions, folders: OutputFolders
    ) -> None:
        self.unreadable: list[DataError] = []  # of the images in a folder or pattern that were passed over
        inputs, total = find_inputs(source)
        predictor = Predictor(engines, options, total)
        # The generator must not refer to `self`, or an abandoned stream would keep its threads until a collection.
        self._results = _results(predictor, inputs, total, names, options, folders, self.unreadable)

    def __next__(self) -> Result:
        return next(self._results)

    def close(self) -> None:
        self._results.close()


def _results(
    predictor: Predictor,
    inputs: Iterable[Input],
    total: int | None,
    names: dict[int, str],
    options: PredictOptions,
    folders: OutputFolders,
    unreadable: list[DataError],
) -> Generator[Result]:
    saving = options.save or options.save_txt or options.save_crop

    def named_results() -> Generator[tuple[Result, Path | None]]:
        for outcome in predictor.run(inputs, Input.read):
            if not isinstance(outcome, Unreadable):
                result = Result(outcome.picture, outcome.objects, names, outcome.speed, predictor.weights.skeleton)
                yield result, folders.claim(outcome.item, options, predictor.task.name) if saving else None
            elif outcome.item.found:
                notice(f"Skipped {outcome.error}")
                unreadable.append(outcome.error)
            else:
                raise outcome.error

    def saved(entry: tuple[Result, Path | None]) -> Result:
        result, target = entry
        if target is not None:
            save_outputs(result, target, options)
        return result

    done, folder = 0, None
    with closing(named_results()) as found:
        for done, result in enumerate(map_ahead(saved, found, int(saving and predictor.overlapped)), start=1):
            folder = result.save_dir
            if options.verbose:
                place = f"{done + len(unreadable)}{f'/{total}' if total else ''}"
                print(f"{place} {result.path}: {result.verbose()} ({result.speed['inference']:.0f} ms)")
            if options.show:
                show_image(drawn(result, options), "lookonce", 500)
            yield result
    if unreadable and not done:
        raise DataError(f"None of the {plural(len(unreadable), 'image')} could be read. The causes are listed above.")
    if folder and options.verbose:
        notice(f"Results are in {folder}")
