"""Declares options, and parses keywords or command-line text into them."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import cache
from typing import (
    Any,
    ClassVar,
    NamedTuple,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
    get_args,
    get_origin,
    get_type_hints,
)

from lookonce.errors import UsageError, did_you_mean
from lookonce.options.conversion import convert, describe_type, flatten
from lookonce.options.types import Converted
from lookonce.options.ultralytics import ULTRALYTICS_OPTIONS, WITHOUT_EFFECT, WITHOUT_EFFECT_WHEN_OFF

Class = TypeVar("Class")


def option(default: Any, meaning: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """Declare an option as a dataclass field. `meaning` is its help text, and its numbers lie from `low` to `high`."""
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


def is_absent(value: Any) -> bool:
    """Say whether a value stands for an option that is not given."""
    return value is None or (isinstance(value, str) and value == "None")


@dataclass_transform(kw_only_default=True)
def options_class(*, kw_only: bool = True) -> Callable[[type[Class]], type[Class]]:
    """Make a subclass of `Options` a frozen dataclass.

    Type checkers are not told that it is frozen, since mypy would read an inherited `Converted` as its accepted type.
    """
    # Generating comparisons and a repr for each class would slow the import, so `Options` has them once.
    return dataclass(frozen=True, kw_only=kw_only, eq=False, repr=False)


class Options:
    """The base of each mode's options. A field is the one declaration of an option.

    The command line, its help, the method's keywords and its docstring are all derived from the fields.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]  # every subclass is a dataclass
    mode: ClassVar[str]
    # The mode's other arguments, which are suggested for a misspelt name.
    other_arguments: ClassVar[tuple[str, ...]] = ("model",)
    # The options of ultralytics that could not change this mode's result.
    ignored: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Build the options from what a user gave. Raises UsageError for an unknown name or an invalid value."""
        return cls(**cls.typed(given))

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check and convert the given options, and return those that this mode uses. None means "not given"."""
        declarations = _declarations(cast(Hashable, cls))
        values = {}
        for name, value in given.items():
            if name not in declarations:
                cls._check_can_be_ignored(name, None if is_absent(value) else value)
            elif not is_absent(value):
                values[name] = declarations[name].check(value)
        return values

    def __post_init__(self) -> None:
        """Convert the `Converted` fields, since the constructor and `replace` accept the wider types too."""
        for declaration in _converted_declarations(cast(Hashable, type(self))):
            value = getattr(self, declaration.name)
            if value is not declaration.default and value is not None:
                object.__setattr__(self, declaration.name, declaration.convert(value))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        values = ", ".join(f"{entry.name}={getattr(self, entry.name)!r}" for entry in fields(self))
        return f"{type(self).__name__}({values})"

    @classmethod
    def _check_can_be_ignored(cls, name: str, value: Any) -> None:
        if name not in ULTRALYTICS_OPTIONS:
            known = {*_declarations(cast(Hashable, cls)), *cls.other_arguments} - {name}
            hint = did_you_mean(name, known) or f" `lookonce {cls.mode} --help` lists them all."
            raise UsageError(f"{cls.mode} has no option '{name}'.{hint}")
        is_off = name in WITHOUT_EFFECT_WHEN_OFF and str(value).lower() in ("false", "0", "0.0")
        if not (value is None or is_off or name in WITHOUT_EFFECT or name in cls.ignored):
            raise UsageError(
                f"lookonce's {cls.mode} lacks the ultralytics option '{name}', and ignoring it could change the "
                "result. Leave it out; docs/from-ultralytics.md lists what to use instead."
            )


class _Declaration(NamedTuple):
    name: str
    default: Any
    stored_type: Any
    is_converted: bool  # whether it is annotated as `Converted`
    low: float
    high: float

    def convert(self, value: Any) -> Any:
        try:
            return convert(value, self.stored_type)
        except (ValueError, TypeError, OverflowError):
            expected = describe_type(self.stored_type)
            raise UsageError(f"{self.name}={value} is not valid: it must be {expected}.") from None

    def check(self, value: Any) -> Any:
        """Convert the value, and check that each number in it is in range."""
        converted = self.convert(value)
        if self.low == -math.inf and self.high == math.inf:
            return converted
        for item in flatten(converted.values() if isinstance(converted, dict) else converted):
            if type(item) in (int, float) and not self.low <= item <= self.high:
                bounds = f"at least {self.low}" if self.high == math.inf else f"from {self.low} to {self.high}"
                raise UsageError(f"{self.name}={value} is out of range: it must be {bounds}.")
        return converted


@cache  # reading annotations is slow beside one small prediction
def _declarations(options: Any) -> dict[str, _Declaration]:
    annotations = get_type_hints(options)
    declarations = {}
    for entry in fields(options):
        annotation = annotations[entry.name]
        is_converted = get_origin(annotation) is Converted
        stored_type = get_args(annotation)[1] if is_converted else annotation
        declarations[entry.name] = _Declaration(
            entry.name, entry.default, stored_type, is_converted, entry.metadata["low"], entry.metadata["high"]
        )
    return declarations


@cache
def _converted_declarations(options: Any) -> list[_Declaration]:
    return [declaration for declaration in _declarations(options).values() if declaration.is_converted]
