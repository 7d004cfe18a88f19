"""Decorators that give a method written with `**options` the keywords of an options class.

Type checkers and editors take the keywords from the class's constructor, through a ParamSpec. For `help` and for
notebooks, they are added to the method's signature and docstring. The method is not wrapped, so a call costs nothing.
"""

import inspect
from collections.abc import Callable
from dataclasses import fields
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeVar, overload

Keywords = ParamSpec("Keywords")
Returned = TypeVar("Returned")
Returned_co = TypeVar("Returned_co", covariant=True)
Streamed = TypeVar("Streamed")
Streamed_co = TypeVar("Streamed_co", covariant=True)


class SourceMethod(Protocol[Keywords, Returned_co]):
    """A bound method that takes a source, and then options."""

    def __call__(self, source: Any, *args: Keywords.args, **options: Keywords.kwargs) -> Returned_co: ...


class StreamingMethod(Protocol[Keywords, Returned, Streamed_co]):
    """A bound method that takes a source and options, and returns a list, or a stream if `stream` is True."""

    @overload
    def __call__(
        self, source: Any, stream: Literal[False] = False, *args: Keywords.args, **options: Keywords.kwargs
    ) -> list[Returned]: ...
    @overload
    def __call__(
        self, source: Any, stream: Literal[True], *args: Keywords.args, **options: Keywords.kwargs
    ) -> Streamed_co: ...
    @overload
    def __call__(
        self, source: Any, stream: bool, *args: Keywords.args, **options: Keywords.kwargs
    ) -> list[Returned] | Streamed_co: ...


def keywords_of(
    options: Callable[Keywords, object],
) -> Callable[[Callable[..., Returned]], Callable[Concatenate[Any, Keywords], Returned]]:
    """Decorate a method that takes only options."""
    return lambda method: _document(method, options)


def function_keywords_of(
    options: Callable[Keywords, object],
) -> Callable[[Callable[..., Returned]], Callable[Keywords, Returned]]:
    """Decorate a function that takes only options."""
    return lambda function: _document(function, options)


def source_and_keywords_of(
    options: Callable[Keywords, object],
) -> Callable[[Callable[..., Returned]], SourceMethod[Keywords, Returned]]:
    """Decorate a method that takes `source` and options."""
    return lambda method: _document(method, options)


def streaming_keywords_of(
    options: Callable[Keywords, object], item: type[Returned], stream: type[Streamed]
) -> Callable[[Callable[..., list[Returned] | Streamed]], StreamingMethod[Keywords, Returned, Streamed]]:
    """Decorate a method that takes `source`, `stream` and options, and returns a list of `item` or a `stream`."""
    return lambda method: _document(method, options)


def _document(method: Any, options: Any) -> Any:
    """Add the fields of the dataclass `options` to the signature and the docstring of `method`, and return it."""
    signature = inspect.signature(method)
    *named, remaining = signature.parameters.values()
    keywords = [
        inspect.Parameter(entry.name, inspect.Parameter.KEYWORD_ONLY, default=entry.default)
        for entry in fields(options)
        if entry.name not in signature.parameters
    ]
    method.__signature__ = signature.replace(parameters=[*named, *keywords, remaining])
    lines = [f"    {entry.name}={entry.default!r}: {entry.metadata['meaning']}" for entry in fields(options)]
    method.__doc__ = "\n".join([inspect.cleandoc(method.__doc__ or ""), "", "Options:", *lines])
    return method
