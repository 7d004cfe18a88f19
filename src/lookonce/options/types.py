"""The types of options that accept several forms of a value and store one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

Accepted = TypeVar("Accepted")
Stored = TypeVar("Stored")


class Converted(Generic[Accepted, Stored]):
    """Annotates an option that is passed as `Accepted` and read as `Stored`.

    Type checkers give a dataclass's constructor the type that a descriptor's `__set__` takes, and give the attribute
    the type that its `__get__` returns. At run time the field is an ordinary one, and `Options` converts its value.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> Stored: ...
        def __set__(self, instance: object, value: Accepted) -> None: ...


class TorchDevice(Protocol):
    """A `torch.device`, described without importing torch."""

    @property
    def type(self) -> str: ...


AnyPath: TypeAlias = str | os.PathLike[str]
AnyDevice: TypeAlias = str | int | Sequence[str | int] | TorchDevice

OptionalPath: TypeAlias = Converted[AnyPath | None, str | None]
FlagOrPath: TypeAlias = Converted[bool | AnyPath, bool | str]
Device: TypeAlias = Converted[AnyDevice | None, str | None]
Integers: TypeAlias = Converted[int | Iterable[int] | None, tuple[int, ...] | None]
# Class numbers or names. Text that holds names is split only when they are known, since a name may hold a comma.
Classes: TypeAlias = Converted[str | int | Iterable[str | int] | None, tuple[int, ...] | str | tuple[str, ...] | None]
_AnyPoints: TypeAlias = str | Iterable[float | Iterable[float]]
# A line or a polygon, several by name, or a YAML file of those.
OptionalShapes: TypeAlias = Converted[
    _AnyPoints | Mapping[str, _AnyPoints] | AnyPath | Iterable[str] | None,
    dict[str, tuple[float, ...]] | tuple[float, ...] | None,
]
# One threshold, or one for each class by its name or its number.
Thresholds: TypeAlias = Converted[float | Mapping[Any, float], float | dict[str, float]]
