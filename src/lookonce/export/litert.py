"""The program that turns a torch program into a TFLite file. Given images, it also quantises that to INT8.

python -m lookonce.export.litert MODEL.pt2 MODEL.tflite [IMAGES.npy]
"""

import re
import sys
from pathlib import Path
from typing import Any

import litert_torch
import numpy as np
import torch
from ai_edge_quantizer import quantizer
from ai_edge_quantizer.qtyping import TFLOperationName as Operation
from ai_edge_quantizer.utils import tfl_flatbuffer_utils as flatbuffer

from lookonce.engines.engine import channels_first
from lookonce.geometry.types import Array
from lookonce.support.threads import usable_cores

_CONVOLUTIONS = (Operation.CONV_2D, Operation.DEPTHWISE_CONV_2D)
_IMAGES_IN_MEMORY = 32


def convert(program_file: str, target: str, images_file: str | None = None) -> None:
    program = torch.export.load(program_file)
    litert_torch.convert(program.module(), program.example_inputs[0]).export(target)
    if images_file:
        _quantise(target, np.load(images_file, mmap_mode="r"), batch=len(program.example_inputs[0][0]))


def _quantise(file: str, images: Array, batch: int) -> None:
    """Rewrite a file with weights and activations in 8 bits. `images` is N × height × width × 3 RGB bytes."""
    content = Path(file).read_bytes()
    recipe = quantizer.Quantizer(content)
    recipe.add_static_config(".*", Operation.ALL_SUPPORTED, activation_num_bits=8, weight_num_bits=8)
    last = "|".join(map(re.escape, _after_the_hidden_layers(flatbuffer.read_model(content))))
    recipe.update_quantization_recipe(f"^({last})$", Operation.ALL_SUPPORTED, algorithm_key="no_quantize")
    for end in (Operation.INPUT, Operation.OUTPUT):
        recipe.update_quantization_recipe(".*", end, algorithm_key="no_quantize")
    ranges = None
    order = np.random.default_rng(0).permutation(len(images))  # a range is a moving average, which forgets the first
    for start in range(0, len(order), _IMAGES_IN_MEMORY):
        inputs = [
            {"args_0": channels_first(images[index]).repeat(batch, axis=0) * np.float32(1 / 255)}
            for index in order[start : start + _IMAGES_IN_MEMORY]
        ]
        ranges = recipe.calibrate({"serving_default": inputs}, ranges, usable_cores())
    recipe.quantize(ranges).export_model(file, overwrite=True)


def _after_the_hidden_layers(model: Any) -> list[str]:
    """Name the operations that no convolution follows: the head's last layers and the decoding.

    Those stay in float, because one grid of 256 values would round a coordinate by several pixels.
    """
    [graph] = model.subgraphs
    feeds_convolution: set[int] = set()
    names = []
    for operation in reversed(graph.operators):
        is_hidden = not feeds_convolution.isdisjoint(operation.outputs)
        kind = flatbuffer.TFL_OP_CODE_TO_NAME.get(model.operatorCodes[operation.opcodeIndex].builtinCode)
        if is_hidden or kind in _CONVOLUTIONS:
            feeds_convolution.update(operation.inputs)
        if not is_hidden:
            names.append(flatbuffer.get_op_scope(operation, graph.tensors))
    return names


if __name__ == "__main__":
    convert(*sys.argv[1:])
