"""Writes the zip files of `torch.save`, without torch."""

import math
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.checkpoints.pickle_writer import Call, Name, Persistent, write_pickle
from lookonce.geometry.types import Array
from lookonce.support.files import whole_file

FOLDER = "archive"
NO_HOOKS = Call("collections.OrderedDict")
_STORAGES = {"float32": "torch.FloatStorage", "int64": "torch.LongStorage"}
_ALIGNMENT = 64  # of each entry's bytes, so that torch can map them
_ZIP_HEADER_BYTES, _EXTRA_HEADER_BYTES = 30, 4


class TorchWriter:
    """Collects tensors, and then writes them with a pickle that refers to them."""

    def __init__(self) -> None:
        self._tensors: dict[str, Array] = {}

    def tensor(self, key: str, values: Array) -> Call:
        """Store float32 or int64 values as the entry `data/KEY`, and return what stands for them in the pickle."""
        values = self._tensors[key] = np.asarray(values, order="C")
        storage = Persistent(("storage", Name(_STORAGES[values.dtype.name]), key, "cpu", values.size))
        strides = tuple(math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim))
        return Call("torch._utils._rebuild_tensor_v2", (storage, 0, values.shape, strides, False, NO_HOOKS))

    def parameter(self, key: str, values: Array) -> Call:
        return Call("torch._utils._rebuild_parameter", (self.tensor(key, values), False, NO_HOOKS))

    def write(self, path: Path, content: Any, other_entries: Mapping[str, bytes]) -> None:
        """Write the file whole. torch passes over `other_entries`. Equal contents give equal bytes."""
        entries = {"data.pkl": write_pickle(content), "byteorder": b"little", "version": b"3\n", **other_entries}
        entries |= {f"data/{key}": values.tobytes() for key, values in self._tensors.items()}
        with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, data in entries.items():
                entry = zipfile.ZipInfo(f"{FOLDER}/{name}")
                padding = -(file.tell() + _ZIP_HEADER_BYTES + len(entry.filename) + _EXTRA_HEADER_BYTES) % _ALIGNMENT
                entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
                archive.writestr(entry, data)
