"""The engines that there are.

Each has a module, which is imported only when it is used. The module defines:

- `compile_weights(weights, settings) -> Engine`, if it runs weights. Those have one set of branches.
- `open_runtime(file, settings) -> Runtime`, if it runs any format of export. An ONNX `file` may be bytes.
- `compile_export(exported, settings) -> Engine`, optionally, for exports that state their graph.
"""

import platform
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class EngineEntry:
    name: str  # in `engine=`, and of the package that it needs
    module: str
    runs: frozenset[str]  # "weights"; "custom blocks", which are users' torch modules; and formats of export
    is_preferred: bool = True  # whether it suits this machine. If so, `engine=auto` takes the first that is able
    uses_gpus: bool = False
    batches: bool = False  # whether it is fastest on a batch of images, and not on single ones side by side
    other_package: str | None = None  # that it needs, where that has not its name

    @property
    def package(self) -> str:
        return self.other_package or self.name

    def load(self) -> ModuleType:
        return import_module(self.module)


_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

ENGINES = {
    entry.name: entry
    for entry in (
        EngineEntry("openvino", "lookonce.engines.openvino", frozenset({"weights", "onnx", "openvino"}), _IS_X86),
        EngineEntry("onnxruntime", "lookonce.engines.onnxruntime", frozenset({"weights", "onnx"})),
        EngineEntry(
            "torch",
            "lookonce.engines.torch",
            frozenset({"weights", "custom blocks", "torchscript"}),
            uses_gpus=True,
            batches=True,
        ),
        EngineEntry("ncnn", "lookonce.engines.ncnn", frozenset({"ncnn"})),
        EngineEntry("litert", "lookonce.engines.litert", frozenset({"tflite"}), other_package="ai_edge_litert"),
    )
}
