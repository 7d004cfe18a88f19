"""Reads the options that are lines or polygons: one, several by name, or a YAML file of those."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from lookonce.errors import UsageError, did_you_mean
from lookonce.options.conversion import convert, holds_several_shapes, parse_mapping
from lookonce.support.documents import read_yaml
from lookonce.support.files import missing

Points: TypeAlias = tuple[float, ...]  # x1, y1, x2, y2 and so on
Shapes: TypeAlias = dict[str, Points] | Points
_FURTHEST = 1e6


def by_name(shapes: Shapes | None, unnamed: str = "") -> dict[str, Points]:
    """Return the shapes of an option by their names. A single one is called `unnamed`."""
    return shapes if isinstance(shapes, dict) else {unnamed: shapes} if shapes else {}


def read_shapes(option: str, given: Any, zones: Shapes | None = None) -> Shapes:
    """Convert and check the value of `line`, `zone`, `roi` or `mask`. It may name some of `zones`."""
    if isinstance(given, Iterator):  # such as zip(xs, ys), which can be read only once
        given = list(given)
    if isinstance(given, os.PathLike) or (isinstance(given, str) and given.lower().endswith((".yaml", ".yml"))):
        return _from_file(option, Path(given).expanduser())
    if isinstance(given, str) and ":" in given:
        try:
            given = parse_mapping(given)
        except ValueError:
            raise UsageError(
                f'{option}={given} is not valid. Write it as {option}="{{door: [0, 0, 320, 240]}}".'
            ) from None
    if isinstance(given, Mapping):
        return _named(option, given)
    if isinstance(zones, dict) and (names := _zone_names(given, zones)):
        return {name: zones[name] for name in names}
    return _points(option, option, given)


def _from_file(option: str, path: Path) -> Shapes:
    if not path.is_file():
        raise missing(path, f"file for {option}")
    content = read_yaml(path, typed=False)
    if not isinstance(content, dict) or any(isinstance(value, dict) for value in content.values()):
        raise UsageError(
            f"{path} is not a file of names and points, such as `door: [0, 0, 320, 240]`. "
            "One that holds several options goes in cfg=."
        )
    try:
        return _named(option, content)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _named(option: str, given: Mapping[Any, Any]) -> dict[str, Points]:
    named = {str(name): _points(option, f"The {option} '{name}'", points) for name, points in given.items()}
    if not named or len(named) < len(given) or not all(name.strip() for name in named):
        raise UsageError(f'{option} needs a name of its own for each, as in {option}="{{door: [0, 0, 320, 240]}}".')
    return named


def _zone_names(given: Any, zones: dict[str, Points]) -> list[str]:
    """List the zones that `given` names, or none if it is coordinates."""
    if isinstance(given, str):
        given = [given] if given in zones else [name.strip() for name in given.strip("[]").split(",")]
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        return []
    for name in given:
        if name not in zones and name[:1].isalpha():
            raise UsageError(f"There is no zone '{name}'.{did_you_mean(name, zones)}")
    return list(given) if zones.keys() >= set(given) else []


def _points(option: str, subject: str, given: Any) -> Points:
    given = list(given) if isinstance(given, Iterator) else given
    if holds_several_shapes(given):
        example = f'{option}="{{left: [...], right: [...]}}"'
        raise UsageError(f"{subject} holds several {option}s. Give each a name, as in {example}.")
    try:
        points: Points = convert(given, tuple[float, ...])
    except (ValueError, TypeError, OverflowError):
        raise UsageError(f"{subject} must be a list of numbers, x1,y1,x2,y2 and so on, and is {given}.") from None
    if any(abs(value) > _FURTHEST for value in points):
        raise UsageError(f"{subject} is out of range: its numbers must be from {-_FURTHEST} to {_FURTHEST}.")
    if option == "line":
        if len(points) != 4 or points[:2] == points[2:]:
            raise UsageError(f"{subject} takes two different points, as in 0,240,640,240.")
        return points
    if len(points) == 4:
        left, top, right, bottom = points
        points = (left, top, right, top, right, bottom, left, bottom)
    if len(points) < 6 or len(points) % 2 or 1 in (len(set(points[0::2])), len(set(points[1::2]))):
        raise UsageError(
            f"{subject} takes three or more points around an area, as in 0,0,320,0,320,240, or two opposite corners."
        )
    return points
