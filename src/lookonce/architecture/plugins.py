"""Users' own blocks: torch modules under a name. A stored row holds only that name and plain numbers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lookonce.architecture.blocks import BLOCKS
from lookonce.architecture.heads import HEADS
from lookonce.architecture.steps import Step
from lookonce.errors import UsageError

ENTRY_POINTS = "lookonce.blocks"
_PROBE_CELLS = 4  # a side of the coarsest input when a block is tried

Block = TypeVar("Block", bound=Callable[..., Any])
_REGISTERED: dict[str, Callable[..., Any]] = {}


def register_block(name: str, block: Block) -> Block:
    """Let model files use a torch module under this name. A row makes it as `block(input channels, *arguments)`."""
    if name.removeprefix("nn.") in BLOCKS or name in HEADS:
        raise UsageError(f"'{name}' is one of lookonce's own blocks. Register yours under another name.")
    if not callable(block) or hasattr(block, "training"):
        raise UsageError(f"Register the class of '{name}', and not an instance or a value.")
    _REGISTERED[name] = block
    return block


def is_registered(name: str) -> bool:
    return name in _REGISTERED


def installed_block(name: str) -> Callable[..., Any] | None:
    """What an installed package offers under this name."""
    from importlib.metadata import entry_points

    return next((entry.load() for entry in entry_points(group=ENTRY_POINTS, name=name)), None)


def find_block(name: str) -> Callable[..., Any] | None:
    return _REGISTERED.get(name) or installed_block(name)


def how_to_register(name: str) -> str:
    return (
        f'Call lookonce.register_block("{name}", TheModule) first, or install the package that offers it '
        f"as an entry point of '{ENTRY_POINTS}'"
    )


def make_block(name: str, inputs: Sequence[int], arguments: Sequence[Any], seed: int = 0) -> Any:
    import torch

    if (block := find_block(name)) is None:
        raise UsageError(f"The block '{name}' is not registered. {how_to_register(name)}.")
    with torch.random.fork_rng(devices=[]):  # the generator belongs to the user
        torch.default_generator.manual_seed(seed)
        return block(inputs[0] if len(inputs) == 1 else list(inputs), *arguments)


def stored_tensors(module: Any) -> dict[str, Any]:
    """Whole numbers, such as an index table, are the constructor's to make again."""
    return {name: tensor for name, tensor in module.state_dict().items() if tensor.is_floating_point()}


def probe(name: str, inputs: Sequence[Step], arguments: Sequence[Any]) -> dict[str, Any]:
    """A row's settings, found by trying the block: all that is needed to follow shapes without it."""
    import torch

    side = _PROBE_CELLS * 2 * max(32, *(step.stride for step in inputs))
    features = [torch.zeros(2, step.channels, side // step.stride, 2 * side // step.stride) for step in inputs]
    try:
        module = make_block(name, [step.channels for step in inputs], arguments).eval()
        with torch.no_grad():
            output = module(features[0] if len(features) == 1 else features)
    except Exception as error:
        raise ValueError(f"it fails on inputs of {[tuple(part.shape) for part in features]}: {error!r}") from error
    if not isinstance(output, torch.Tensor) or output.ndim != 4 or output.shape[3] != 2 * output.shape[2]:
        raise ValueError("it must return one batch × channels × rows × columns tensor, of its input's proportions")
    if side % output.shape[2]:
        raise ValueError("its output's stride is not a whole number")
    shapes = {part: list(tensor.shape) for part, tensor in stored_tensors(module).items()}
    return {
        "arguments": list(arguments),
        "channels": output.shape[1],
        "stride": side // output.shape[2],
        "tensors": shapes,
    }
