"""OpenVINO, imported without its usage reports, and started without its effect on signals."""

import sys
import threading
from typing import Any

import numpy as np

_CONVERTER = "openvino.tools.ovc"


def _import_openvino() -> Any:
    """Import OpenVINO without its model converter, which sends usage data. That loads only if someone calls it."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules[_CONVERTER]

    def convert_model(*arguments: Any, **options: Any) -> Any:
        from openvino.tools.ovc import convert_model

        return convert_model(*arguments, **options)

    openvino.convert_model = convert_model
    return openvino


openvino = _import_openvino()
# The bindings set up their bridge to NumPy on first use, and deadlock if two threads get there at once.
_ = openvino.Tensor(np.zeros((1, 2, 2, 3), np.uint8), shared_memory=True).data


def cpu_core() -> Any:
    """Make a core, and load its CPU plugin in a thread that then ends.

    The plugin gives that thread a new stack for signals. When it is freed it puts back the one before, which another
    core may have unmapped by then. In the main thread, the next Ctrl-C would be a segfault.
    """
    core = openvino.Core()
    loader = threading.Thread(target=core.get_versions, args=["CPU"], name="lookonce")
    loader.start()
    loader.join()
    return core
