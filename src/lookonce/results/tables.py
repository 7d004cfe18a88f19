"""The table forms of anything that can list itself as dictionaries."""

import json
from abc import ABC, abstractmethod
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from lookonce.errors import LookonceError
from lookonce.support.tables import csv_text


class Tabular(ABC):
    """Gives `summary` as JSON, as CSV and as a data frame. Each takes the arguments of `summary`."""

    @abstractmethod
    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        """List the rows."""

    def to_json(self, normalize: bool = False, decimals: int = 5) -> str:
        """Return `summary` as JSON text, with a line for each row."""
        encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode  # `indent` would take a slow encoder
        return "[" + ",\n ".join(map(encode, self.summary(normalize, decimals))) + "]"

    def to_csv(self, normalize: bool = False, decimals: int = 5) -> str:
        """Return `summary` as CSV text, with a header unless it is empty. A value that has parts is JSON."""
        rows = self.summary(normalize, decimals)
        cells = [[json.dumps(value) if isinstance(value, dict) else value for value in row.values()] for row in rows]
        return csv_text([list(rows[0]), *cells]) if rows else ""

    def to_df(self, normalize: bool = False, decimals: int = 5) -> Any:
        """Return `summary` as a data frame: of polars, as ultralytics does, or of pandas where only that is installed.

        Raises:
            LookonceError: Neither is installed.
        """
        if (library := next(filter(find_spec, ("polars", "pandas")), None)) is None:
            raise LookonceError("to_df needs polars or pandas. Run: pip install polars. summary() needs neither.")
        return import_module(library).DataFrame(self.summary(normalize, decimals))
