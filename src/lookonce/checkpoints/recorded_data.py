"""Finding the dataset that a checkpoint was trained on, for a `val` that names none."""

import re
from contextlib import suppress
from pathlib import Path

from lookonce.checkpoints.exported import Model
from lookonce.checkpoints.weights import Weights
from lookonce.support.documents import DocumentError, read_yaml
from lookonce.support.files import all_exist

_SHARE = re.compile(r"(^|,)\s*[/\\]{2}")


def recorded_data(model: Model, path: Path) -> str | None:
    """Return what the args.yaml of the file's run says if that still exists, or else what the file itself says."""
    candidates = [model.data if isinstance(model, Weights) else None]
    if (folder := path.absolute().parent).name == "weights":
        with suppress(DocumentError, AttributeError):
            candidates.insert(0, read_yaml(folder.parent / "args.yaml", typed=False).get("data"))
    # On Windows, to look for a share is to connect to its host, which a stranger's file must not make us do.
    local = [data for data in candidates if isinstance(data, str) and not _SHARE.search(data)]
    return next((data for data in local if all_exist(data)), local[-1] if local else None)
