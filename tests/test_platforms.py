"""What goes wrong only on other machines, with stand-ins for what those have."""

import logging
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from packaging.requirements import Requirement
from support import python

from lookonce import LookonceError
from lookonce.engines import devices
from lookonce.engines.engine import EngineSettings
from lookonce.engines.torch.engine import TorchEngine
from lookonce.training.distributed import processes

ROOT = Path(__file__).resolve().parents[1]
IMAGE = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)


def test_with_too_old_a_driver_the_cpu_is_taken_with_one_line(tiny, monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040). Please update it.")

    monkeypatch.setattr(devices, "_has_gpu_and_torch_for_it", lambda: True)
    monkeypatch.setattr(devices, "cuda_is_usable", devices.cache(devices.cuda_is_usable.__wrapped__))
    monkeypatch.setattr(torch, "ones", refuse)
    assert all(len(tiny(IMAGE, verbose=False)[0]) for _ in range(2))
    [line] = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert "on the CPU" in line and line.endswith("too old (found version 11040).")


def test_where_the_fp16_that_was_chosen_overflows_fp32_is_taken(tiny):
    tensors = dict(tiny.weights.tensors)
    tensors["model.0.bn.weight"] = tensors["model.0.bn.weight"] * 1e6
    tensors["model.1.conv.weight"] = tensors["model.1.conv.weight"] / 1e6
    weights = replace(tiny.weights, tensors=tensors)
    chosen, asked, exact = (
        TorchEngine(weights, EngineSettings("torch", "cpu", precision, 1, 1)) for precision in ("auto", "fp16", "fp32")
    )
    chosen._build("fp16")  # as on a GPU
    np.testing.assert_array_equal(chosen.run([IMAGE], 0)[0].scores, exact.run([IMAGE], 0)[0].scores)
    with pytest.raises(LookonceError, match="not finite"):
        asked.run([IMAGE], 0)


def test_no_graph_is_captured_while_another_thread_is_in_torch_code():
    code = """
import threading, time
from lookonce.engines.torch.cuda import _others_may_use_the_gpu
threading.Thread(target=time.sleep, args=[99], daemon=True).start()
print(_others_may_use_the_gpu())
import torch
threading.Thread(target=lambda: time.sleep(99), daemon=True).start()
time.sleep(0.5)
print(_others_may_use_the_gpu())
"""
    assert python(code).stdout.split() == ["False", "True"]


@pytest.mark.skipif(not hasattr(torch.backends.cudnn, "conv"), reason="needs torch 2.9")
def test_a_programs_own_fp32_precision_is_left_alone(tiny_weights):
    code = """
import sys, numpy, torch
from lookonce import YOLO
torch.backends.cudnn.conv.fp32_precision = "tf32"
torch.backends.cudnn.rnn.fp32_precision = "ieee"
YOLO(sys.argv[1])(numpy.zeros((64, 64, 3), "uint8"), engine="torch", precision="fp32", verbose=False)
print(torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.rnn.fp32_precision)
"""
    assert python(code, tiny_weights).stdout.split() == ["tf32", "ieee"]


@pytest.mark.parametrize(("has_nccl", "backend"), [(True, "nccl"), (False, "gloo")])
def test_gpus_meet_over_gloo_where_there_is_no_nccl(monkeypatch, has_nccl, backend):
    def meet(chosen, *_, **__):
        raise ConnectionError(chosen)

    monkeypatch.setattr(processes, "open_device", torch.device)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(torch.distributed, "init_process_group", meet)
    with pytest.raises(ConnectionError, match=backend), processes.joined("cuda:0", 1, 0, 2, 2, "env://"):
        pass


@pytest.mark.parametrize(("machine", "has_torch"), [("x86_64", False), ("arm64", True)])
def test_the_train_extra_asks_a_mac_only_for_a_torch_that_exists(machine, has_torch):
    [requirement] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["train"]
    assert (
        Requirement(requirement).marker.evaluate({"sys_platform": "darwin", "platform_machine": machine}) == has_torch
    )


def test_ctrl_c_is_heard_after_models_are_dropped_in_the_order_of_their_making(tiny_weights):
    code = """
import gc, signal, sys, numpy
from lookonce import YOLO
models = [YOLO(sys.argv[1]) for _ in range(3)]
for model in models:
    model(numpy.zeros((64, 64, 3), "uint8"), verbose=False)
del model
while models:
    del models[0]
    gc.collect()
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print("heard")
"""
    assert python(code, tiny_weights).stdout == "heard\n"
