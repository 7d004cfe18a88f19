import pytest
import torch
from support import tiny_model

from lookonce.backends.torch import module
from lookonce.backends.torch.hardware import suits_channels_last


@pytest.mark.parametrize(
    ("platform", "device", "suits"),
    [("linux", "cuda", True), ("win32", "cuda", False), ("win32", "cpu", True), ("darwin", "mps", False)],
)
def test_channels_last_is_avoided_on_mps_and_windows_gpus(monkeypatch, platform, device, suits):
    monkeypatch.setattr("sys.platform", platform)
    assert suits_channels_last(torch.device(device)) == suits


@pytest.mark.parametrize("like_yolo26", [False, True])
def test_where_it_is_avoided_no_batch_norm_sees_it_and_the_outputs_are_the_same(monkeypatch, like_yolo26):
    weights = tiny_model("segment", like_yolo26=like_yolo26).weights
    pixels = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))

    def run():
        network, are_planar = module.Network(weights.graph, weights.tensors).placed_on(pixels.device), set()
        for batch_norm in network.batch_norms():
            batch_norm.register_forward_pre_hook(lambda _, inputs: are_planar.add(inputs[0].is_contiguous()))
        return network(pixels)[0].classes, are_planar

    expected, are_planar = run()
    assert False in are_planar
    monkeypatch.setattr(module, "suits_channels_last", lambda device: False)
    found, are_planar = run()
    assert are_planar == {True}
    torch.testing.assert_close(found, expected, atol=1e-2, rtol=1e-2)
