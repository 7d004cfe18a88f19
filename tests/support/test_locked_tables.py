"""On Windows, a file that a spreadsheet shows can be read, but neither written nor replaced."""

from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def locked(monkeypatch):
    """A set of file names that are locked."""
    names, opening, replacing = set(), Path.open, Path.replace

    def refuse(path):
        if Path(path).name in names and Path(path).exists():
            raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(
        Path,
        "open",
        lambda path, mode="r", *more, **options: (
            ("r" not in mode and refuse(path)) or opening(path, mode, *more, **options)
        ),
    )
    monkeypatch.setattr(Path, "replace", lambda path, target: refuse(target) or replacing(path, target))
    return names


@pytest.mark.parametrize("until", [3, 9])
def test_training_goes_on(tiny, shapes, locked, until):
    tiny.add_callback(
        "on_train_epoch_start", lambda trainer: locked.clear() if trainer.epoch == until else locked.add("results.csv")
    )
    folder = tiny.train(data=shapes, epochs=4, plots=False).save_dir
    rows = {path.name: len(path.read_text().splitlines()) - 1 for path in folder.glob("results*.csv")}
    assert rows == ({"results.csv": 4} if until == 3 else {"results.csv": 1, "results.latest.csv": 4})


def test_tracking_loses_no_event(tiny, locked):
    events = []
    for result in tiny.track([np.zeros((96, 96, 3), np.uint8)] * 3, zone=[0, 0, 1, 1], max_det=2, stream=True):
        locked.update({"frames.events.csv", "frames.counts.csv"})
        events += result.events
    rows = Path("runs/detect/track/frames.events.latest.csv").read_text().splitlines()[1:]
    assert events and [row.split(",")[4] for row in rows] == ["entered"] * len(events) + ["remained"] * len(events)
