"""From keywords or command-line text to a mode's typed options."""

import ast
import math
import numbers
import os
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Self, Union, cast, get_args, get_origin, get_type_hints

from lookonce.errors import UsageError, did_you_mean
from lookonce.options.peer import NEUTRAL_VALUES, PEER_OPTIONS, WITHOUT_EFFECT
from lookonce.support.documents import DocumentError, parse_yaml

_MISSING_COMMA = re.compile(r"(?<=[\d\])])\s+(?=[-\d\[(])|(?<=[\])])(?=[\[(])")  # between two numbers or lists
_TYPE_WORDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def option(default: Any, meaning: str, low: float = -math.inf, high: float = math.inf) -> Any:
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


@dataclass(frozen=True, kw_only=True)
class Options:
    mode: ClassVar[str]
    beside: ClassVar[tuple[str, ...]] = ("model",)  # arguments that are not options, but may be misspelt as one
    # The peer's options that could not change this mode's result.
    ignored: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        return cls(**cls.typed(given))

    @classmethod
    def typed(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The given options that this mode uses, checked and converted. None stands for "not given"."""
        known, values = _fields_and_types(cast(Hashable, cls)), {}
        for name, value in given.items():
            absent = value is None or (isinstance(value, str) and value == "None")
            if name not in known:
                cls._check_foreign(name, None if absent else value)
            elif not absent:
                values[name] = _checked(value, *known[name])
        return values

    @classmethod
    def _check_foreign(cls, name: str, value: Any) -> None:
        if name not in PEER_OPTIONS:
            hint = (
                did_you_mean(name, {*_fields_and_types(cast(Hashable, cls)), *cls.beside} - {name})
                or f" `lookonce {cls.mode} --help` lists them all."
            )
            raise UsageError(f"{cls.mode} has no option '{name}'.{hint}")
        neutral = name in NEUTRAL_VALUES and str(value).lower() in ("false", "0", "0.0")
        if not (value is None or neutral or name in WITHOUT_EFFECT or name in cls.ignored):
            raise UsageError(
                f"lookonce's {cls.mode} lacks the ultralytics option '{name}', and ignoring it could change the "
                "result. Leave it out; docs/from-ultralytics.md lists what to use instead."
            )


@cache  # reading annotations is slow beside one small prediction
def _fields_and_types(options: Any) -> dict[str, tuple[Field[Any], Any]]:
    types = get_type_hints(options)
    return {entry.name: (entry, types[entry.name]) for entry in fields(options)}


def _checked(value: Any, entry: Field[Any], kind: Any) -> Any:
    try:
        converted = _convert(value, kind)
    except (ValueError, TypeError, OverflowError):
        raise UsageError(f"{entry.name}={value} is not valid: it must be {_in_words(kind)}.") from None
    low, high = entry.metadata["low"], entry.metadata["high"]
    parts = _flattened(converted.values() if isinstance(converted, dict) else converted)
    if not all(low <= part <= high for part in parts if type(part) in (int, float)):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise UsageError(f"{entry.name}={value} is out of range: it must be {bounds}.")
    return converted


def _convert(value: Any, kind: Any) -> Any:
    origin, members = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        for member in members:
            try:
                return _convert(value, member)
            except (ValueError, TypeError):
                continue
    elif origin is Literal:
        return members[[member.lower() for member in members].index(str(value).lower())]
    elif origin is tuple:
        if isinstance(value, str):
            value = re.findall(r"[^][(),\s]+", value)
        return tuple(_convert(part, members[0]) for part in _flattened(value))
    elif origin is dict:
        pairs = _parsed_mapping(value) if isinstance(value, str) else value
        if isinstance(pairs, Mapping):
            return {_convert(key, members[0]): _convert(part, members[1]) for key, part in pairs.items()}
    elif kind is bool:
        return bool(["false", "true", "0", "1"].index(str(value).lower()) % 2)
    elif kind is str and isinstance(value, str | os.PathLike | numbers.Number) and not isinstance(value, bool):
        return str(value)
    elif kind in (int, float) and isinstance(value, str | numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return kind(number)
    raise ValueError(value)


def _parsed_mapping(text: str) -> Any:
    try:
        return parse_yaml(text, Path(), typed=False)
    except DocumentError:
        raise ValueError(text) from None


def _flattened(value: Any) -> list[Any]:
    """Points may come in pairs."""
    is_nested = isinstance(value, Iterable) and not isinstance(value, str)
    return [part for member in value for part in _flattened(member)] if is_nested else [value]


def holds_several_shapes(points: Any) -> bool:
    """Whether coordinates, as nested lists or as text, are grouped into more than one run of several points."""
    if isinstance(points, str):
        try:
            points = ast.literal_eval(_MISSING_COMMA.sub(",", points.strip()))
        except (ValueError, SyntaxError):
            return False  # converting it will say what is wrong
    try:
        while len(points) == 1 and not isinstance(points, str):
            [points] = points
        return any(len(_flattened(member)) > 2 for member in points)
    except TypeError:  # not a list
        return False


def _in_words(kind: Any) -> str:
    origin, members = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        return ", or ".join(_in_words(member) for member in members if member is not NoneType)
    if origin is Literal:
        return "one of " + ", ".join(members)
    if origin is dict:
        return 'names with numbers, as in "{person: 0.4, car: 0.3}"'
    return f"a list, each {_in_words(members[0])}" if origin is tuple else _TYPE_WORDS[kind]
