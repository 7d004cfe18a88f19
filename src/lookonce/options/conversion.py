"""Converts an option's value, given in Python or as command-line text, to the option's type."""

import ast
import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from lookonce.support.documents import DocumentError, parse_yaml

_LIST_ITEM = re.compile(r"[^][(),\s]+")
_MISSING_COMMA = re.compile(r"(?<=[\d\])])\s+(?=[-\d\[(])|(?<=[\])])(?=[\[(])")  # between two numbers or lists
# Made once, and with the built-in types first, since every call of `predict` converts its options.
_TEXT_TYPES = (str, os.PathLike, numbers.Number)
_NUMBER_TYPES = (int, float, str, numbers.Real)
_SINGLE_TYPES = (int, float, str)
_BOOLEANS = {"false": False, "0": False, "true": True, "1": True}
_TYPE_DESCRIPTIONS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def convert(value: Any, kind: Any) -> Any:
    """Convert `value` to the type `kind`, or raise ValueError, TypeError or OverflowError.

    A union takes its first member that fits. A literal ignores case. A tuple takes one item, or nested lists.
    """
    if kind is bool:
        if (written := str(value).lower()) in _BOOLEANS:
            return _BOOLEANS[written]
    elif kind is str:
        if isinstance(value, _TEXT_TYPES) and not isinstance(value, bool):
            return str(value)
    elif kind is int or kind is float:
        if isinstance(value, _NUMBER_TYPES) and not isinstance(value, bool):
            number = float(value)
            if math.isfinite(number) and (kind is float or number.is_integer()):
                return kind(number)
    elif kind is not NoneType:
        origin = UnionType if isinstance(kind, UnionType) else kind.__origin__
        return _convert_to_generic(value, origin, kind.__args__)
    raise ValueError(value)


def _convert_to_generic(value: Any, origin: Any, members: tuple[Any, ...]) -> Any:
    if origin is UnionType or origin is Union:
        for member in members:
            try:
                return convert(value, member)
            except (ValueError, TypeError):
                continue
    elif origin is Literal:
        for choice in members:
            if choice.lower() == str(value).lower():
                return choice
    elif origin is tuple:
        items = _LIST_ITEM.findall(value) if isinstance(value, str) else flatten(value)
        return tuple(convert(item, members[0]) for item in items)
    elif origin is dict:
        key_type, item_type = members
        mapping = parse_mapping(value) if isinstance(value, str) else value
        if isinstance(mapping, Mapping):
            return {convert(key, key_type): convert(item, item_type) for key, item in mapping.items()}
    raise ValueError(value)


def parse_mapping(text: str) -> Any:
    try:
        return parse_yaml(text, Path(), typed=False)
    except DocumentError:
        raise ValueError(text) from None


def flatten(value: Any) -> list[Any]:
    """List the items of nested iterables, such as pairs of coordinates. Any other value becomes a list of one."""
    if isinstance(value, _SINGLE_TYPES) or not isinstance(value, Iterable):
        return [value]
    return [item for member in value for item in flatten(member)]


def holds_several_shapes(points: Any) -> bool:
    """Say whether coordinates, as nested lists or as text, describe more than one line or polygon."""
    if isinstance(points, str):
        try:
            points = ast.literal_eval(_MISSING_COMMA.sub(",", points.strip()))
        except (ValueError, SyntaxError):
            return False  # converting it will say what is wrong
    try:
        while len(points) == 1 and not isinstance(points, str):
            [points] = points
        return any(len(flatten(member)) > 2 for member in points)
    except TypeError:  # not a list
        return False


def describe_type(kind: Any) -> str:
    """Describe a type in words, for an error message."""
    origin, members = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        return ", or ".join(describe_type(member) for member in members if member is not NoneType)
    if origin is Literal:
        return "one of " + ", ".join(members)
    if origin is dict:
        if members[1] is str:
            return 'old names with new ones, as in "{kitten: cat, puppy: dog}"'
        return 'names with numbers, as in "{person: 0.4, car: 0.3}"'
    if origin is tuple:
        return f"a list, each {describe_type(members[0])}"
    return _TYPE_DESCRIPTIONS[kind]
