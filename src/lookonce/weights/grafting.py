"""Several heads on one trunk: joining a model to another, and taking one head out again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from lookonce.architecture.rows import IMAGE, Architecture, Row
from lookonce.weights.weights import Weights

Value = TypeVar("Value")


def trunk_rows(architecture: Architecture) -> int:
    """How many rows come before the neck."""
    ends = (index for index, row in enumerate(architecture.rows) if row.is_head or row.block == "Upsample")
    return next(ends)


def grafted(stock: Weights, scion: Weights, shared: int) -> Weights:
    """`stock` with the rows of `scion` from `shared` on, and its classes after its own. The rows before are the same
    in both. What the result says of its training is the scion's."""
    old, new = stock.architecture, scion.architecture
    places = {index: index - shared + len(old.rows) for index in range(shared, len(new.rows))}
    architecture = replace(
        old,
        rows=old.rows + _rows_at(new, places),
        other_activations=old.other_activations | _renamed(new.other_activations, places),
    )
    tensors = stock.tensors | _renamed(scion.tensors, places)
    return replace(scion, architecture=architecture, tensors=tensors, names=stock.names + scion.names)


def single_head(weights: Weights, number: int) -> Weights:
    """The model of only this head, counted from 0, and its classes."""
    whole, heads = weights.architecture, weights.architecture.heads
    if len(heads) == 1:
        return weights
    needed = {heads[number]}
    for index in reversed(range(heads[number] + 1)):
        needed |= set(whole.rows[index].sources) - {IMAGE} if index in needed else set()
    places = {index: place for place, index in enumerate(sorted(needed))}
    first = sum(whole.rows[index].settings["classes"] for index in heads if index < heads[number])
    architecture = replace(
        whole, rows=_rows_at(whole, places), other_activations=_renamed(whole.other_activations, places)
    )
    names = weights.names[first : first + architecture.class_count]
    return replace(weights, architecture=architecture, tensors=_renamed(weights.tensors, places), names=names)


def _rows_at(architecture: Architecture, places: Mapping[int, int]) -> tuple[Row, ...]:
    rows = (architecture.rows[index] for index in places)
    return tuple(replace(row, sources=tuple(places.get(source, source) for source in row.sources)) for row in rows)


def _renamed(values: Mapping[str, Value], places: Mapping[int, int]) -> dict[str, Value]:
    """Of names such as `model.9.cv1`, those of these rows."""
    parts = ((name.split("."), value) for name, value in values.items())
    return {
        ".".join([top, str(places[int(row)]), *rest]): value for (top, row, *rest), value in parts if int(row) in places
    }
