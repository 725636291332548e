"""Turning a table as people type it into its struct. The struct's types say what each key may hold."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar, cast

import msgspec
from msgspec import inspect as types

from rsistore.config.keys import CONFIG_FILE
from rsistore.config.suggestions import unknown_key_hint
from rsistore.config.tables import Use
from rsistore.config.text import folded, nearest, quoted
from rsistore.errors import BadInput

T = TypeVar("T")

_NUMBER = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)\s*(%?)\s*")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SEE_DOCS = "docs/reference/configuration.md explains each key"


def convert_table(data: Mapping[str, Any], struct_type: type[T], where: str, source: str = CONFIG_FILE) -> T:
    """`data` as a `struct_type`. `where` is the table's dotted key, or "" for the whole file."""
    return cast(T, _Converter(source).convert(data, types.type_info(struct_type), where))


class _Converter:
    def __init__(self, source: str) -> None:
        self._source = source

    def convert(self, value: Any, wanted: types.Type, key: str) -> Any:
        options = _options(wanted)
        # A lone value is a list of one only where it can be nothing else.
        for option in sorted(options, key=lambda option: isinstance(option, types.CollectionType)):
            if (result := self._try(value, option, key)) is not msgspec.UNSET:
                return result
        described = " or ".join(filter(None, map(_described, options)))
        choices = [
            str(choice) for one in options if isinstance(one, types.LiteralType) for choice in one.values
        ]
        close = nearest(value, choices) if isinstance(value, str) else None
        hint = f'did you mean "{close}"?' if close else _SEE_DOCS
        raise self._error(f"{_named(key)} must be {described}, not {_shown(value)}", hint)

    def _try(self, value: Any, wanted: types.Type, key: str) -> Any:
        """The value as this type, or UNSET if it is of another."""
        match wanted:
            case types.Metadata():
                return self._try(value, wanted.type, key)
            case types.StructType() if isinstance(value, wanted.cls):
                return value
            case types.StructType() if issubclass(wanted.cls, Use) and isinstance(value, str):
                return self._struct({"use": value}, wanted, key)
            case types.StructType() if isinstance(value, Mapping):
                return self._struct(value, wanted, key)
            case types.DictType() if isinstance(value, Mapping):
                return self._dict(value, wanted, key)
            case types.CollectionType() if isinstance(value, str | list | tuple):
                return self._list([value] if isinstance(value, str) else value, wanted.item_type, key)
            case types.TupleType() if isinstance(value, list | tuple) and len(value) == len(
                wanted.item_types
            ):
                items = zip(value, wanted.item_types, strict=True)
                return tuple(self.convert(item, item_type, key) for item, item_type in items)
            case types.StrType() if isinstance(value, str):
                return self._text(value, wanted, key)
            case types.AnyType():
                number = _number(value) if isinstance(value, float | Decimal) else None
                return value if number is None else number
        return _scalar(value, wanted)

    def _struct(self, table: Mapping[str, Any], wanted: types.StructType, where: str) -> Any:
        fields = {field.encode_name: field for field in wanted.fields if field.name != "settings"}
        given = self._folded_keys(table, where)
        if issubclass(wanted.cls, Use) and ("use" in given or wanted.cls is Use):
            return self._use(given, wanted.cls, where)
        for name in given:
            if name not in fields:
                hint = unknown_key_hint(name, where, list(fields))
                raise self._error(f"unknown key {_named(_joined(where, name))}", hint)
        values = {name: self.convert(given[name], fields[name].type, _joined(where, name)) for name in given}
        for name, field in fields.items():
            if field.required and name not in given:
                raise self._missing(field.type, _joined(where, name))
        try:
            return msgspec.convert(values, wanted.cls)
        except msgspec.ValidationError as error:  # the struct's own checks, which speak to users
            raise self._error(f"in {_named(where)}, {error}", _SEE_DOCS) from error

    def _use(self, table: dict[str, Any], use_type: type[Use], where: str) -> Use:
        name = table.pop("use", None)
        if not (isinstance(name, str) and name.strip()):
            hint = 'write "NAME", or `{ use = "NAME", … }` with its settings'
            raise self._error(f"{_named(where)} names nothing", hint)
        if infinite := [key for key, value in table.items() if not _is_finite(value)]:
            message = f"{_named(_joined(where, infinite[0]))} must be finite, since a plan stores it as JSON"
            raise self._error(message, "write a very large number instead, or leave the setting out")
        settings = {key: self.convert(value, types.AnyType(), where) for key, value in table.items()}
        return use_type(folded(self._text(name, types.StrType(), where)), settings)

    def _dict(self, table: Mapping[str, Any], wanted: types.DictType, where: str) -> dict[str, Any]:
        if wanted.min_length and not table:
            raise self._missing(wanted, where)
        if isinstance(wanted.value_type, types.AnyType):  # settings for another struct, not users' names
            table = self._folded_keys(table, where)
        values = {}
        for name, value in table.items():
            if isinstance(wanted.value_type, types.StructType) and isinstance(value, str):
                message = f"{_named(_joined(where, name))} must be in a table with a name of your choice"
                raise self._error(message, f"head it with a line such as [{where}.main]")
            name = self.convert(name, wanted.key_type, where)
            values[name] = self.convert(value, wanted.value_type, _joined(where, name))
        return values

    def _list(self, items: list[Any] | tuple[Any, ...], wanted: types.Type, key: str) -> tuple[Any, ...]:
        def as_text(item: Any) -> Any:
            number = None if isinstance(item, str) else _number(item)
            return item if number is None else format(number, "f")

        if isinstance(wanted, types.StrType):
            items = [as_text(item) for item in items]
        return tuple(self.convert(item, wanted, key) for item in items)

    def _text(self, text: str, wanted: types.StrType, key: str) -> str:
        if wanted.min_length and not text.strip():
            raise self._error(f"{_named(key)} is empty", "give it a value, or remove the line")
        if re.search("[\0\ud800-\udfff]", text):
            raise self._error(f"{_named(key)} holds a character that is not text", "retype the value")
        if wanted.pattern and not re.fullmatch(wanted.pattern, text):
            message = f"{quoted(text)} is not a valid name in {_named(key)}"
            raise self._error(message, "give a short name alone, of letters, digits and underscores")
        return text

    def _folded_keys(self, table: Mapping[str, Any], where: str) -> dict[str, Any]:
        values = {}
        for typed, value in table.items():
            if (name := folded(str(typed))) in values:
                raise self._error(f"{_named(_joined(where, name))} is given twice", "keep one of the two")
            values[name] = value
        return values

    def _missing(self, wanted: types.Type, key: str) -> BadInput:
        """Names the first key that a missing table needs, since that is what the user has to type."""
        if isinstance(wanted, types.DictType):
            return self._missing(wanted.value_type, f"{key}.NAME")
        if isinstance(wanted, types.StructType):
            for field in sorted(wanted.fields, key=lambda field: not field.required)[:1]:
                return self._missing(field.type, f"{key}.{field.encode_name}")
        table, _, name = key.rpartition(".")
        return self._error(f"`{key}` is missing", f"add `{name} = …`" + (f" to [{table}]" if table else ""))

    def _error(self, message: str, hint: str) -> BadInput:
        return BadInput("config", f"{self._source}: {message}", hint)


def _options(wanted: types.Type) -> tuple[types.Type, ...]:
    if isinstance(wanted, types.Metadata):
        return _options(wanted.type)
    return wanted.types if isinstance(wanted, types.UnionType) else (wanted,)


def _scalar(value: Any, wanted: types.Type) -> Any:
    match wanted:
        case types.NoneType() if value is None:
            return None
        case types.BoolType() if isinstance(value, bool | str):
            return _BOOLEANS.get(folded(str(value)), msgspec.UNSET)
        case types.LiteralType() if isinstance(value, str | int):
            choices = {folded(str(choice)): choice for choice in wanted.values}
            return choices.get(folded(str(value)), msgspec.UNSET)
        case types.DecimalType() | types.FloatType() if (number := _number(value)) is not None:
            return number
        case types.IntType() if (number := _number(value)) is not None and number == int(number):
            least, most = _bounds(wanted)
            if (least is None or least <= number) and (most is None or number <= most):
                return int(number)
    return msgspec.UNSET


def _number(value: Any) -> Decimal | None:
    """Equal numbers get equal digits, since a plan's digest covers the digits."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    if len(text := str(value)) > 100 or not (found := _NUMBER.fullmatch(text)):
        return None
    number = Decimal(found[1]).scaleb(-2) if found[2] else Decimal(found[1])
    digits = format(number, "f")
    return Decimal(digits.rstrip("0") if "." in digits else digits) if number else Decimal(0)


def _is_finite(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_finite, value.values() if isinstance(value, Mapping) else value))
    return not isinstance(value, float | Decimal) or Decimal(value).is_finite()


def _bounds(wanted: types.IntType) -> tuple[int | None, int | None]:
    least = wanted.ge if wanted.gt is None else wanted.gt + 1
    most = wanted.le if wanted.lt is None else wanted.lt - 1
    return least, most


def _described(wanted: types.Type) -> str:
    match wanted:
        case types.LiteralType():
            return "one of " + ", ".join(f'"{choice}"' for choice in wanted.values)
        case types.IntType():
            least, most = _bounds(wanted)
            start = "" if least is None else f" from {least:,}"
            return f"a whole number{start}" + ("" if most is None else f" up to {most:,}")
        case types.DecimalType() | types.FloatType():
            return "a number"
        case types.BoolType():
            return "true or false"
        case types.StrType():
            return "text in quotes"
        case types.CollectionType():
            return "a list"
        case types.TupleType():
            return f"a list of {len(wanted.item_types)}"
        case types.StructType() if issubclass(wanted.cls, Use):
            return "a name in quotes or a table"
        case types.StructType() | types.DictType():
            return "a table"
    return ""


def _shown(value: Any) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Mapping | list | tuple):
        return "a table" if isinstance(value, Mapping) else f"a list of {len(value)}"
    return str(value).lower()[:60]


def _joined(where: str, name: str) -> str:
    return f"{where}.{name}" if where else name


def _named(key: str) -> str:
    if not key:
        return "the settings"
    return f"`{key}`" if key.isprintable() and len(key) < 200 else quoted(key)
