"""The zip files that `torch.save` writes, read without torch."""

import math
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.checkpoints.inert_pickle import Record, read_pickle
from lookonce.errors import ModelError
from lookonce.geometry.types import Array

MAX_PICKLE_BYTES = 16 << 20
MAX_TENSOR_BYTES = 4 << 30

_STORAGE_TYPES = {"HalfStorage": "<f2", "FloatStorage": "<f4", "DoubleStorage": "<f8", "BFloat16Storage": "<u2"}
# These could do nothing here, but no checkpoint needs them, and other programs would run them.
_HOSTILE = re.compile(
    r"(os|posix|nt|subprocess|socket|shutil|runpy|pty|importlib|webbrowser)\..*"
    r"|(builtins|__builtin__)\.(eval|exec|execfile|compile|open|__import__)"
)


class TorchArchive:
    """An open checkpoint. A broken one raises ValueError, TypeError, LookupError or zipfile's errors."""

    def __init__(self, path: Path, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._bytes_left = MAX_TENSOR_BYTES
        pickles = [entry for entry in archive.infolist() if entry.filename.endswith("/data.pkl")]
        if not pickles or pickles[0].file_size > MAX_PICKLE_BYTES:
            raise ValueError(f"it has no data.pkl of at most {MAX_PICKLE_BYTES >> 20} MiB")
        self._folder = pickles[0].filename.removesuffix("data.pkl")
        self.content, names = read_pickle(self._read(pickles[0].filename, pickles[0].file_size))
        if hostile := sorted(filter(_HOSTILE.fullmatch, names)):
            raise ModelError(
                f"{path} tries to run {hostile[0]} when it is opened, which no model needs. Nothing was run. "
                "Delete the file, and do not open it with torch."
            )

    def tensor(self, record: Any) -> Array:
        """Read the float32 values of a pickled tensor or parameter."""
        if isinstance(record, Record) and record.short_name.startswith("_rebuild_parameter"):
            record = record.arguments[0]
        if not (isinstance(record, Record) and record.short_name == "_rebuild_tensor_v2"):
            raise ValueError("a weight is not a plain tensor")
        storage, offset, shape, strides = record.arguments[:4]
        _, kind, key, _, count = storage.arguments
        numbers = (count, offset, *shape, *strides)
        if (
            not isinstance(key, str)
            or len(numbers) > 18
            or not all(type(n) is int and 0 <= n < 1 << 40 for n in numbers)
        ):
            raise ValueError("a tensor has an impossible shape")
        dtype = np.dtype(_STORAGE_TYPES[kind.short_name])
        self._bytes_left -= 4 * max(count, math.prod(shape))
        if self._bytes_left < 0 or math.prod(shape) > count:
            raise ValueError("its tensors are larger than their data, or than the limit of 4 GiB")
        data = self._read(f"{self._folder}data/{key}", count * dtype.itemsize)
        # The constructor refuses a view that reaches outside its buffer.
        values: Array = np.ndarray(shape, dtype, data, offset * dtype.itemsize, [n * dtype.itemsize for n in strides])
        if kind.short_name == "BFloat16Storage":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return np.array(values, np.float32, order="C")

    def _read(self, name: str, size: int) -> bytes:
        with self._archive.open(name) as file:
            return file.read(size)
