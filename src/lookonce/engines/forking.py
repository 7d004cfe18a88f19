"""Keeping inherited engines alive in a forked child. Freeing one would wait for threads that only the parent has."""

import ctypes
import os
from weakref import WeakSet

from lookonce.engines.engine import Engine

_ENGINES: WeakSet[Engine] = WeakSet()


def never_free_in_children(engine: Engine) -> Engine:
    _ENGINES.add(engine)
    return engine


def _keep_inherited() -> None:
    for engine in _ENGINES:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_inherited)
