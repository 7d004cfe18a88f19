"""Users' own blocks: torch modules under a name. A stored graph holds only that name and plain numbers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lookonce.errors import UsageError
from lookonce.network.heads.head import HEADS
from lookonce.network.nodes import CustomBlock, Node

ENTRY_POINTS = "lookonce.blocks"
_PROBE_CELLS = 8  # the height of the coarsest input when a block is tried

ModuleClass = TypeVar("ModuleClass", bound=Callable[..., Any])
_REGISTERED: dict[str, Callable[..., Any]] = {}


def register_block(name: str, block: ModuleClass) -> ModuleClass:
    """Let model files use a torch module under this name, in place of any block that lookonce has by that name.

    Args:
        name: What the layers of a model file call it.
        block: The module's class. A layer makes it as `block(input_channels, *arguments)`.

    Returns:
        `block` itself.

    Raises:
        UsageError: The name is a head's, or `block` is an instance and not a class.

    Example:
        >>> register_block("SqueezeExcite", SqueezeExcite)
        >>> model = YOLO("yolov8n-attention.yaml")
    """
    if name in HEADS:
        raise UsageError(f"'{name}' is one of lookonce's heads. Register your block under another name.")
    if not callable(block) or hasattr(block, "training"):
        raise UsageError(f"Register the class of '{name}', and not an instance or a value.")
    _REGISTERED[name] = block
    return block


def is_registered(name: str) -> bool:
    return name in _REGISTERED


def installed_block(name: str) -> Callable[..., Any] | None:
    """Return what an installed package offers under this name."""
    from importlib.metadata import entry_points

    return next((entry.load() for entry in entry_points(group=ENTRY_POINTS, name=name)), None)


def find_block(name: str) -> Callable[..., Any] | None:
    return _REGISTERED.get(name) or installed_block(name)


def how_to_register(name: str) -> str:
    return (
        f'Call lookonce.register_block("{name}", TheModule) first, or install the package that offers it '
        f"as an entry point of '{ENTRY_POINTS}'"
    )


def make_block(name: str, in_channels: Sequence[int], arguments: Sequence[Any], seed: int = 0) -> Any:
    """Construct the torch module, without drawing from the user's random generator."""
    import torch

    if (block := find_block(name)) is None:
        raise UsageError(f"The block '{name}' is not registered. {how_to_register(name)}.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return block(in_channels[0] if len(in_channels) == 1 else list(in_channels), *arguments)


def stored_tensors(module: Any) -> dict[str, Any]:
    """Return the tensors of a torch module that checkpoints hold. Integer ones are its constructor's to make again."""
    return {name: tensor for name, tensor in module.state_dict().items() if tensor.is_floating_point()}


def probe(name: str, sources: Sequence[Node], arguments: Sequence[Any]) -> CustomBlock:
    """Try a block once, and describe it as a node, so that shapes can be followed without it."""
    import torch

    height = _PROBE_CELLS * max(32, *(source.output_stride for source in sources))
    inputs = [
        torch.zeros(2, source.channels, height // source.output_stride, 2 * height // source.output_stride)
        for source in sources
    ]
    in_channels = tuple(source.channels for source in sources)
    try:
        module = make_block(name, in_channels, arguments).eval()
        with torch.no_grad():
            output = module(inputs[0] if len(inputs) == 1 else inputs)
    except Exception as error:
        raise ValueError(f"it fails on inputs of {[tuple(part.shape) for part in inputs]}: {error!r}") from error
    if not isinstance(output, torch.Tensor) or output.ndim != 4 or output.shape[3] != 2 * output.shape[2]:
        raise ValueError("it must return one batch × channels × height × width tensor, of its input's proportions")
    if height % output.shape[2]:
        raise ValueError("its output's stride is not a whole number")
    return CustomBlock(
        name=name,
        block=name,
        arguments=tuple(arguments),
        in_channels=in_channels,
        channels=output.shape[1],
        output_stride=height // output.shape[2],
        tensors={part: tuple(tensor.shape) for part, tensor in stored_tensors(module).items()},
    )
