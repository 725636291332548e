"""What the tables of rsis.toml have in common, and how one becomes the record that a store holds."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeVar

import msgspec
from msgspec import UNSET, Struct, field
from msgspec.structs import fields

from rsistore.records.base import Part

P = TypeVar("P", bound=Part)


class ConfigTable(Struct, frozen=True, forbid_unknown_fields=True):
    """A table as users write it. It is never stored, so a new key changes no stored byte."""

    def pin_as(self, record_type: type[P], **given: object) -> P:
        """The record with this table's values, for the keys that the record has.

        A field that a record gained after format 1 defaults to UNSET. It stays so while its key has the
        default value, so that the plan's digest is what it was before the key existed.
        """
        own, values = {key.name: key for key in fields(self)}, dict[str, Any]()
        for stored in fields(record_type):
            if key := stored.name not in given and own.get(stored.name):
                value = getattr(self, key.name)
                default = key.default_factory() if callable(key.default_factory) else key.default
                if stored.default is not UNSET or value != default:
                    values[key.name] = value
        return record_type(**values, **given)


class Use(ConfigTable, frozen=True):
    """A built-in or an entry point: "rouge", or `{ use = "rouge", variant = "L" }` with its settings."""

    use: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict, name="_settings")  # the table's other keys


def as_written(table: ConfigTable) -> dict[str, Any]:
    """The plain values that would be read as this table."""
    return dict(_as_written(msgspec.to_builtins(table, builtin_types=[Decimal])))


def _as_written(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "_settings" in value:
        name, settings = value.pop("use"), value.pop("_settings")
        if name:
            return {"use": name, **settings} if settings else name
    return {key: _as_written(inner) for key, inner in value.items() if inner is not None}
