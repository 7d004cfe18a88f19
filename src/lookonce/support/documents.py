"""Reads untrusted text, YAML, JSON, CSV and XML files, with limits on their size and nesting."""

import csv
import io
import json
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import webencodings

from lookonce.errors import DataError

if TYPE_CHECKING:
    from lxml.etree import _Element as Element

MEBIBYTE = 1 << 20
MAX_TEXT_BYTES = 64 * MEBIBYTE
MAX_YAML_BYTES = 2 * MEBIBYTE
MAX_XML_BYTES = 16 * MEBIBYTE
MAX_JSON_BYTES = 2048 * MEBIBYTE
MAX_TABLE_BYTES = 512 * MEBIBYTE
_START_BYTES = MEBIBYTE
MAX_NESTING = 64
MAX_YAML_VALUES = 200_000


class DocumentError(DataError):
    """A file cannot be read or parsed. The message's parts are kept, so that errors of one kind can be grouped."""

    def __init__(self, place: str | Path, cause: str, remedy: str) -> None:
        super().__init__(f"{place}: {cause}. {remedy}")
        self.place, self.cause, self.remedy = str(place), cause, remedy


def read_bytes(path: str | Path, limit: int) -> bytes:
    """Read a whole file, or raise DocumentError if it is unreadable or larger than `limit` bytes."""
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                cause = f"the file is larger than the limit of {limit // MEBIBYTE} MiB"
                raise DocumentError(path, cause, "Check that it is the right file, or split it.")
            return io.BufferedReader(file).read(size)
    except OSError as error:
        raise DocumentError(path, f"the file cannot be read ({error.strerror})", "Check the file.") from error


def read_text(path: str | Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a text file: UTF-8, unless a byte order mark says otherwise."""
    try:
        return webencodings.decode(read_bytes(path, limit), webencodings.UTF8, errors="strict")[0]
    except UnicodeDecodeError as error:
        cause = f"the file is not valid {error.encoding.upper()} text"
        raise DocumentError(path, cause, "Save it again with the encoding UTF-8.") from error


def read_start(path: str | Path) -> str:
    """Read the start of a file as text, to tell its format by. One that cannot be read gives none."""
    with suppress(OSError), open(path, "rb") as file:
        return webencodings.decode(file.read(_START_BYTES), webencodings.UTF8)[0]
    return ""


def read_table(path: str | Path) -> list[tuple[int, list[str]]]:
    """Read a CSV file's rows that are not empty, each with its line. The first row tells the separator."""
    text = read_text(path, MAX_TABLE_BYTES)
    rows = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=max(",;\t", key=text.strip().partition("\n")[0].count),
        strict=True,
        skipinitialspace=True,
    )
    try:
        return [(rows.line_num, cells) for cells in rows if any(map(str.strip, cells))]
    except csv.Error as error:
        raise DocumentError(
            f"{path}:{rows.line_num}", f"this is not valid CSV ({error})", "Export it again."
        ) from error


def read_yaml(path: Path, *, typed: bool) -> Any:
    """Read a YAML file, as `parse_yaml` parses it."""
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path, typed=typed)


def parse_yaml(text: str, path: Path, *, typed: bool) -> Any:
    """Parse the YAML of the file `path`. Unless `typed`, every scalar stays text, so that `no` and `007` survive."""
    import yaml

    try:
        _check_yaml_structure(text, path)
        return yaml.load(text, yaml.SafeLoader if typed else yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}:{mark.line + 1}" if mark else path
        cause = f"this is not valid YAML ({getattr(error, 'problem', None) or ' '.join(str(error).split())})"
        raise DocumentError(place, cause, "Check the indentation, brackets and quotes there.") from error


def _check_yaml_structure(text: str, path: Path) -> None:
    """Refuse deep nesting, aliases that multiply, and a key given twice, before anything is built."""
    import yaml

    values = 0
    anchor_sizes: dict[str | None, int] = {}
    # For each open collection: its first event, the count of values before it, and its children's texts.
    open_collections: list[tuple[Any, int, list[str | None]]] = []
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.NodeEvent):
            if open_collections:
                open_collections[-1][2].append(getattr(event, "value", None))
            if isinstance(event, yaml.CollectionStartEvent):
                open_collections.append((event, values, []))
                anchor_sizes[event.anchor] = MAX_YAML_VALUES  # an alias to an open collection never ends
            values += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before, children = open_collections.pop()
            anchor_sizes[start.anchor] = values - before
            keys = sorted(filter(None, children[::2])) if isinstance(start, yaml.MappingStartEvent) else []
            if twice := [key for key, following in pairwise(keys) if key == following]:
                raise DocumentError(path, f"the key '{twice[0]}' is given twice", "Keep one of the two.")
        if len(open_collections) > MAX_NESTING:
            raise _too_deep(path)
        if values > MAX_YAML_VALUES:
            cause = f"the file holds more than the limit of {MAX_YAML_VALUES:,} values, with its aliases written out"
            raise DocumentError(path, cause, "Check that it is the right file.")


def read_json(path: str | Path) -> Any:
    """Read a JSON file, or raise DocumentError with the line where it is invalid."""
    try:
        return json.loads(read_bytes(path, MAX_JSON_BYTES))
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        place = f"{path}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else path
        cause = f"this is not valid JSON ({getattr(error, 'msg', error)})"
        raise DocumentError(place, cause, "Export the file again, as UTF-8.") from error


def read_xml(path: str | Path, limit: int = MAX_XML_BYTES) -> "Element":
    """Parse an XML file and return its root element. Entities are never expanded."""
    from lxml import etree

    parser = etree.XMLParser(resolve_entities=False, remove_comments=True)
    try:
        root = etree.fromstring(read_bytes(path, limit), parser)
    except etree.XMLSyntaxError as error:
        cause = f"this is not valid XML ({error.msg.partition(',')[0].strip()})"
        raise DocumentError(f"{path}:{error.lineno}", cause, "Export the file again, as UTF-8.") from error
    if next(root.iter(etree.Entity), None) is not None:
        raise DocumentError(path, "the XML uses entities", "Write their text in their place.")
    return root


def _too_deep(path: str | Path) -> DocumentError:
    return DocumentError(path, "the file is nested beyond the limit", "Check that it is the right file.")
