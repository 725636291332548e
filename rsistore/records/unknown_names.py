"""Telling what a later release wrote from what is malformed."""

from typing import Any

import msgspec

from rsistore.errors import UPGRADE_HINT, Damaged


def refuse_unknown_names(data: bytes, expected: Any, message: str) -> None:
    """For JSON that did not decode. Raises if it has a field, tag or enumerated value that is unknown."""
    try:
        is_later = _has_unknown_name(msgspec.json.decode(data), msgspec.inspect.type_info(expected))
    except (ValueError, msgspec.MsgspecError, RecursionError):
        return
    if is_later:
        raise Damaged("format", f"{message}; a later release wrote it", UPGRADE_HINT)


def _has_unknown_name(value: Any, expected: msgspec.inspect.Type) -> bool | None:
    """None if the value is of another sort altogether, such as a number in place of a table."""
    types = msgspec.inspect
    match expected, value:
        case types.Metadata(), _:
            return _has_unknown_name(value, expected.type)
        case types.UnionType(), _:
            answers = {_has_unknown_name(value, member) for member in expected.types} - {None}
            return all(answers) if answers else None
        case types.LiteralType(), str():
            return value not in expected.values
        case types.StructType(), dict():
            fields = {field.encode_name: field.type for field in expected.fields}
            if expected.tag_field and value.get(expected.tag_field, expected.tag) != expected.tag:
                return True
            unknown = expected.forbid_unknown_fields and value.keys() - fields.keys() - {expected.tag_field}
            return bool(unknown) or any(_has_unknown_name(value.get(name), fields[name]) for name in fields)
        case types.DictType(), dict():
            return any(_has_unknown_name(item, expected.value_type) for item in value.values())
        case types.CollectionType(), list():
            return any(_has_unknown_name(item, expected.item_type) for item in value)
    return None
