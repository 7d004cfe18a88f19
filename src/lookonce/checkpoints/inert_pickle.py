"""Reads a pickle as data. Nothing that it names is imported or called: a name or a call becomes a record.

Python's own unpickler is not enough even with `find_class` closed: a few bytes can make it allocate gigabytes or
hash a structure that never ends.
"""

import pickletools
from dataclasses import dataclass, field
from typing import Any

_LITERALS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_VALUES = frozenset(
    "INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE BINUNICODE "
    "SHORT_BINUNICODE BINUNICODE8 BINBYTES SHORT_BINBYTES BINBYTES8 BYTEARRAY8".split()
)
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


@dataclass(eq=False, slots=True)
class Record:
    """A class or function by its dotted name, or what calling it with `arguments` would have made."""

    name: str
    arguments: Any = field(default=(), repr=False)
    state: Any = field(default=None, repr=False)

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def attributes(self) -> dict[Any, Any]:
        return self.state if isinstance(self.state, dict) else {}


def read_pickle(data: bytes) -> tuple[Any, set[str]]:
    """Return the pickled value, and every dotted name in it. Broken bytes raise ValueError or LookupError."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}
    names: set[str] = set()

    def take(start: int) -> list[Any]:
        taken = stack[start:]
        del stack[start:]
        return taken

    for opcode, argument, _ in pickletools.genops(data):
        code = opcode.name
        if code in ("LONG_BINPUT", "BINPUT", "PUT", "MEMOIZE"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif code in ("LONG_BINGET", "BINGET", "GET"):
            stack.append(memo[argument])
        elif code in _TUPLE_LENGTHS:
            stack.append(tuple(take(len(stack) - _TUPLE_LENGTHS[code])))
        elif code in ("REDUCE", "NEWOBJ", "NEWOBJ_EX"):
            function, arguments, *_ = take(-3 if code == "NEWOBJ_EX" else -2)
            stack.append(_call(function, arguments))
        elif code in _VALUES:
            stack.append(argument)
        elif code in _LITERALS:
            stack.append(_LITERALS[code])
        elif code == "MARK":
            marks.append(len(stack))
        elif code in ("TUPLE", "FROZENSET", "LIST"):
            stack.append((list if code == "LIST" else tuple)(take(marks.pop())))
        elif code in ("EMPTY_DICT", "EMPTY_LIST", "EMPTY_SET"):
            stack.append({} if code == "EMPTY_DICT" else [])
        elif code in ("SETITEM", "SETITEMS"):
            items = take(-2 if code == "SETITEM" else marks.pop())
            if isinstance(stack[-1], dict):
                stack[-1].update(pair for pair in zip(items[::2], items[1::2], strict=True) if _is_key(pair[0]))
        elif code in ("APPEND", "APPENDS", "ADDITEMS"):
            items = take(-1 if code == "APPEND" else marks.pop())
            if isinstance(stack[-1], list):
                stack[-1].extend(items)
        elif code == "BUILD":
            state = stack.pop()
            if isinstance(stack[-1], Record):
                stack[-1].state = state
        elif code in ("GLOBAL", "STACK_GLOBAL"):
            parts = str(argument).split(" ") if code == "GLOBAL" else take(-2)
            stack.append(Record(".".join(part if isinstance(part, str) else "?" for part in parts)))
            names.add(stack[-1].name)
        elif code == "BINPERSID":
            stack.append(Record("persistent", stack.pop()))
        elif code in ("POP", "POP_MARK"):
            take(-1 if code == "POP" else marks.pop())
        elif code not in ("PROTO", "FRAME", "STOP"):
            raise ValueError(f"torch does not write the pickle instruction {code}")
    return stack.pop(), names


def _call(function: Any, arguments: Any) -> Any:
    if not isinstance(function, Record):
        raise ValueError("the pickle calls something that is not a function")
    return {} if function.name == "collections.OrderedDict" else Record(function.name, arguments)


def _is_key(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, int) and abs(value) < 1 << 32)
