"""LiteRT, the runtime of TFLite exports."""

from pathlib import Path
from queue import SimpleQueue

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from lookonce.engines.engine import EngineSettings, Runtime
from lookonce.geometry.types import Array


def open_runtime(file: Path, settings: EngineSettings) -> Runtime:
    content = file.read_bytes()  # a mapped file could not be exported again while it is in use
    idle: SimpleQueue[Interpreter] = SimpleQueue()  # each serves one call at a time
    for _ in range(settings.streams):
        interpreter = Interpreter(model_content=content, num_threads=settings.threads // settings.streams)
        interpreter.allocate_tensors()
        idle.put(interpreter)
    [entry] = interpreter.get_input_details()
    outputs = sorted(interpreter.get_output_details(), key=lambda output: len(output["shape"]))  # prototypes last
    if any(tensor["dtype"] != np.float32 for tensor in (entry, *outputs)):
        raise ValueError("its input and outputs are not in float")
    if entry["shape"][1] != 3:
        raise ValueError("its input has the channels last, as in older exports of ultralytics")

    def run(images: Array) -> list[Array]:
        interpreter = idle.get()
        try:
            interpreter.set_tensor(entry["index"], images)
            interpreter.invoke()
            return [interpreter.get_tensor(output["index"]) for output in outputs]
        finally:
            idle.put(interpreter)

    return run
