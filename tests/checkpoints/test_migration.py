from pathlib import Path

import numpy as np
import pytest
from custom_block import Fuse

from lookonce import YOLO
from lookonce.engines.engine import EngineSettings
from lookonce.engines.selection import Engines
from lookonce.network import custom_blocks

MODELS = Path(__file__).parents[1] / "stored/2/models"


@pytest.mark.parametrize("name", ["every-block", "two-segment-heads", "pose", "obb", "classify", "custom-block"])
def test_weights_of_version_2_compute_what_they_did(name, monkeypatch):
    """0.2.0 wrote these, with unusual widths and activations, and `outputs.npz` holds what it computed with them."""
    monkeypatch.setattr(custom_blocks, "_REGISTERED", {"Fuse": Fuse})
    weights = YOLO(YOLO(MODELS / f"{name}.safetensors").save("again")).weights
    image = (np.arange(32 * 32 * 3) * 7 % 251).astype(np.uint8).reshape(32, 32, 3)
    engine = "torch" if weights.custom_blocks else "openvino"
    [found] = Engines(weights).get(EngineSettings(engine, "cpu", "fp32", 1, 1)).run([image], 0)
    with np.load(MODELS / "outputs.npz") as stored:
        expected = {key.removeprefix(f"{name}/"): stored[key] for key in stored if key.startswith(f"{name}/")}
    assert expected.keys() == {part for part, values in vars(found).items() if values is not None}
    for part, values in expected.items():
        np.testing.assert_allclose(getattr(found, part), values, atol=1e-4)
