"""What identifies a function: its bytecode and the values that it reads. The rest is named."""

import dis
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from enum import Enum
from functools import cached_property, lru_cache, partial
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, cast

from rsistore.errors import BadInput
from rsistore.records.base import digest

_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
_NAME_STORES = {"STORE_GLOBAL", "STORE_DEREF"}
_NAME_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
_NAMES_SHOWN = 12
_RECORD_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__pydantic_fields__", "__struct_fields__")
_DEEPEST = 12


@dataclass(frozen=True)
class Described:
    """`covered` holds a hash for each name. Values are never stored, since one may be a key."""

    function: Callable[..., Any]
    name: str
    covered: dict[str, str]
    uncovered: list[str]
    written: set[str]  # those of them that the function itself changes
    source: str
    first_release: bool = False  # which did not look into objects

    @property
    def digest(self) -> str:
        return digest(self.covered)[:16]

    def caveat(self) -> str:
        left_out = [*self.uncovered[:_NAMES_SHOWN], *(["…"] if self.uncovered[_NAMES_SHOWN:] else [])]
        return (
            f"{self.name} ran unconfined in the caller's Python process; its hash covers the bytecode or"
            f" value of {', '.join(list(self.covered)[:_NAMES_SHOWN])}, but not"
            f" {''.join(f'{name}, ' for name in left_out)}libraries, files, variables or services"
        )

    def text(self) -> str:
        lines = [f"# {self.name} {self.digest}", "# Covered by the hash:"]
        lines += [f"#   {name} {hashed[:16]}" for name, hashed in self.covered.items()]
        lines.append(
            f"# Not covered: {', '.join([*self.uncovered, 'libraries, files, variables, services'])}"
        )
        return "\n".join([*lines, "", self.source])

    def changes(self) -> list[str]:
        """The covered names that stand for something else by now."""
        now = describe(self.function, first_release=self.first_release).covered
        return sorted(name for name in self.covered.keys() | now if self.covered.get(name) != now.get(name))


def describe(function: Callable[..., Any], *, first_release: bool = False) -> Described:
    walk = _Walk()
    name = walk.enter(function)
    covered: dict[str, str] = {}
    for label, value in walk.values:
        plain = None if label in walk.written else _plain(value)
        if plain is not None:
            covered[label] = digest(covered.get(label), plain)
        elif first_release or label in walk.assigned or (label in walk.written and not walk.is_record(value)):
            walk.uncovered.add(label)
        else:
            parts = list(walk.parts(label, value))
            if known := [(part, spelled) for part, spelled in parts if spelled is not None]:
                covered[label] = digest(covered.get(label), known)
            walk.uncovered.update([part for part, spelled in parts if spelled is None] if known else [label])
    source = "\n".join(walk.sources)
    return Described(function, name, covered, sorted(walk.uncovered), walk.written, source, first_release)


class _Walk:
    """From a function to the helpers of its own module that it names, and so on."""

    def __init__(self) -> None:
        self.values: list[tuple[str, object]] = []
        self.written: set[str] = set()  # counters, logs and caches, which differ after every call
        self.assigned: set[str] = set()  # those of them that are given another value
        self.uncovered: set[str] = set()
        self.sources: list[str] = []
        self._entered: set[FunctionType] = set()

    def enter(self, function: Any) -> str:
        if isinstance(function, partial):
            name = self.enter(function.func)
            for key, value in [*enumerate(function.args), *function.keywords.items()]:
                self._note(f"{name}({key})", value, None)
            return name
        if hasattr(function, "__wrapped__") and not inspect.ismethod(function):
            self.uncovered.add("its decorators")
            return self.enter(inspect.unwrap(function))
        if inspect.ismethod(function):
            return self._enter_code(inspect.unwrap(function.__func__), function.__self__)
        if isinstance(function, FunctionType):
            return self._enter_code(function, None)
        if callable(function) and inspect.ismethod(function.__call__):
            return self.enter(function.__call__)
        raise BadInput("function", f"{function!r:.80} is not a Python function", "wrap it in one, with `def`")

    def _enter_code(self, function: FunctionType, owner: object) -> str:
        name = function.__name__
        if function in self._entered:
            return name
        self._entered.add(function)
        self.values.append((name, function.__code__))
        if name != "<lambda>":  # a lambda's source is its whole line, whatever else stands there
            with suppress(OSError):
                self.sources.append(textwrap.dedent(inspect.getsource(function)))
        for parameter in inspect.signature(function).parameters.values():
            if parameter.default is not parameter.empty:
                self._note(f"{name}({parameter.name})", parameter.default, None)
        closed = {}
        for free, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                closed[free] = cell.cell_contents
        if owner is not None:
            self.uncovered.add("the rest of self")
        for read, is_attribute in dict.fromkeys(self._reads(function.__code__)):
            if is_attribute:
                self._note_attribute(owner, read)
            elif read in closed:
                self._note(read, closed[read], None)
            elif read in function.__globals__:
                self._note(read, function.__globals__[read], function.__module__)
        return name

    def _note_attribute(self, owner: object, name: str) -> None:
        found = inspect.getattr_static(owner, name, None) if owner is not None else None
        if isinstance(found, FunctionType) and found.__module__ == type(owner).__module__:
            self._enter_code(found, owner)
        elif found is not None:
            self.values.append((f"self.{name}", found))

    def _note(self, label: str, value: Any, module: str | None) -> None:
        """A function from another module than `module` is a library's."""
        is_function = isinstance(value, FunctionType | partial) or "__wrapped__" in _own_attributes(value)
        if is_function and (module in (None, getattr(value, "__module__", None)) or type(value) is partial):
            with suppress(BadInput):
                self.enter(value)
                return
        home = value.__name__ if isinstance(value, ModuleType) else value.__module__ if is_function else ""
        if (home or "").partition(".")[0] not in sys.stdlib_module_names:
            self.values.append((label, value))

    def is_record(self, value: object) -> bool:
        """Whether it is an object that its fields describe: declared so, or of the function's own module."""
        kind = type(value)
        own = any(kind.__module__ == function.__module__ for function in self._entered)
        return not isinstance(value, type) and (own or any(hasattr(kind, mark) for mark in _RECORD_MARKS))

    def parts(
        self, label: str, value: object, above: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, str | None]]:
        """What a value holds, down to plain values. None stands for one that cannot be hashed."""
        inner: list[tuple[str, object]] = []
        if (plain := _plain(value)) is not None or id(value) in above or len(above) > _DEEPEST:
            yield label, plain
        elif isinstance(value, Enum):
            inner = [(label, value.name), (label, value.value)]
        elif isinstance(value, PurePath | Number | date | timedelta | range):
            yield label, repr(value)
        elif isinstance(value, re.Pattern):
            yield label, _plain((value.pattern, value.flags))
        elif isinstance(value, list | tuple | dict):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            # A key may be a secret, so no label names it.
            inner = [(label, item) for pair in pairs for item in pair]
        elif isinstance(value, SimpleNamespace) or self.is_record(value):
            written = self.written | _written_by_methods(cast(Hashable, type(value)))
            fields = _fields(value)
            inner = [(f"{label}.{name}", item) for name, item in fields if f"self.{name}" not in written]
            for part in (f"{label}.{name}" for name, _ in fields if f"self.{name}" in written):
                self.written.add(part)
                yield part, None
            yield label, type(value).__qualname__ if inner else None
        else:
            yield label, None
        for part, item in inner:
            yield from self.parts(part, item, (*above, id(value)))

    def _reads(self, code: CodeType) -> Iterator[tuple[str, bool]]:
        steps = list(dis.get_instructions(code))
        # `log.append(x)` and `cache[key] = x` begin at the same place in the source as the name does.
        changed_at = {
            _start(step)
            for step in steps
            if step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR")
            or (step.opname in _ATTRIBUTE_LOADS and step.argval in _MUTATORS)
        }
        for step in steps:
            is_attribute = step.opname in _ATTRIBUTE_LOADS or step.opname == "STORE_ATTR"
            if is_attribute or step.opname in _NAME_LOADS | _NAME_STORES:
                stores = step.opname == "STORE_ATTR" or step.opname in _NAME_STORES
                label = f"self.{step.argval}" if is_attribute else step.argval
                if stores and step.argval not in code.co_cellvars:
                    self.assigned.add(label)
                if label in self.assigned or _start(step) in changed_at - {None}:
                    self.written.add(label)
                yield step.argval, is_attribute
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                yield from self._reads(inner)


def _fields(value: object) -> list[tuple[str, object]]:
    """The public ones: a library keeps its caches and connections in the others."""
    slots = (
        name
        for kind in type(value).__mro__
        for name, one in vars(kind).items()
        if inspect.ismemberdescriptor(one)
    )
    names = sorted({*getattr(value, "__dict__", ()), *slots})
    return [
        (name, getattr(value, name, None))
        for name in names
        if not (name.startswith("_") or isinstance(getattr(type(value), name, None), cached_property))
    ]


@lru_cache
def _written_by_methods(kind: type) -> set[str]:
    """What an object counts or logs by itself, after it has been made."""
    walk = _Walk()
    for base in kind.__mro__:
        for name, method in vars(base).items():
            if isinstance(method, FunctionType) and name not in ("__init__", "__post_init__"):
                list(walk._reads(getattr(inspect.unwrap(method), "__code__", method.__code__)))
    return walk.written


def _own_attributes(value: object) -> dict[str, Any]:
    return getattr(value, "__dict__", {}) if callable(value) and not isinstance(value, type) else {}


def _start(step: dis.Instruction) -> tuple[int | None, int] | None:
    place = step.positions
    return (place.lineno, place.col_offset) if place and place.col_offset is not None else None


def _plain(value: object) -> str | None:
    try:
        return _spelled(value)
    except (TypeError, ValueError, RecursionError):
        return None


def _spelled(value: object) -> str:
    """The same in every process of one Python version. Line numbers and comments play no part."""
    match value:
        case CodeType():
            return _spelled((value.co_code, value.co_consts, value.co_names, value.co_exceptiontable))
        case None | bool() | int() | float() | complex() | str() | bytes() | slice():
            return ascii(value)
        case list() | tuple():
            return f"[{','.join(map(_spelled, value))}]"
        case set() | frozenset():
            return f"{{{','.join(sorted(map(_spelled, value)))}}}"
        case dict():
            return f"dict{_spelled(list(value.items()))}"
    if value is ...:
        return "..."
    raise TypeError
