"""Apple's GPU, played by the CPU: its tensors are CPU tensors with a marked storage, held to MPS's rules."""

import threading
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MPS = torch.device("mps", 0)
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "is_set_to"}


def is_marked(tensor):
    return getattr(tensor.untyped_storage(), "pretends", False)


def marked(tensor):
    if tensor.dtype == torch.float64:
        raise TypeError("MPS has no float64")
    tensor.untyped_storage().pretends = True
    return tensor


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


class PretendGpu(TorchFunctionMode):
    convolutions = 0  # that ran on it, in any thread

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return self._attribute(function, args[0])
        if name in ("to", "cpu"):
            return self._moved(name, args[0], args[1:], kwargs)
        inputs = tensors_in((args, kwargs))
        on_gpu = any(map(is_marked, inputs))
        if on_gpu and name in ("numpy", "__array__"):
            raise TypeError("A tensor on MPS must be copied to the CPU before NumPy can have it")
        if on_gpu and name not in MAY_MIX:
            operands = [args[0], *args[2:]] if name in ("__getitem__", "__setitem__") else inputs  # an index may not be
            if any(tensor.ndim and not is_marked(tensor) for tensor in tensors_in(operands)):
                raise RuntimeError(f"{name} was given tensors on both MPS and the CPU")
        PretendGpu.convolutions += on_gpu and name == "conv2d"
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "mps", "cpu"
            result = function(*args, **kwargs)
            return marked(result.detach().clone()) if on_gpu else result
        result = function(*args, **kwargs)
        for tensor in tensors_in(result) if on_gpu and name not in MAY_MIX else ():
            marked(tensor)
        return result

    def _attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not is_marked(tensor):
            return value
        if name == "grad" and value is not None:  # autograd made it, out of this mode's sight
            return marked(value)
        return {"device": MPS, "is_mps": True, "is_cpu": False}.get(name, value)

    def _moved(self, name, tensor, args, kwargs):
        copy = kwargs.pop("copy", False)
        if name == "cpu":
            args = ("cpu",)
        elif args and isinstance(args[0], torch.Tensor):
            args = (MPS if is_marked(args[0]) else "cpu", args[0].dtype)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        on_gpu = is_marked(tensor) if device is None else device.type == "mps"
        copy = copy or on_gpu != is_marked(tensor)
        result = tensor.to(dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return marked(result) if on_gpu else result


@contextmanager
def pretend_gpu():
    """Make `device="mps"` work in this thread, and in those that start meanwhile."""
    run = threading.Thread.run

    def run_pretending(thread):
        with PretendGpu():
            run(thread)

    PretendGpu.convolutions = 0
    with (
        mock.patch.object(threading.Thread, "run", run_pretending),
        mock.patch.object(torch.backends.mps, "is_available", return_value=True),
        PretendGpu(),
    ):
        yield PretendGpu
