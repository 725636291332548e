"""Reading JSON that other tools wrote. A value that is absent or of the wrong type is unknown."""

import json
from datetime import UTC, datetime
from typing import Any

from rsistore.records.base import DOLLAR, scaled

Json = dict[str, Any]

_LARGEST = 2**53


def parse_object(data: bytes | str) -> Json | None:
    """The object, with no NaN and no half of a surrogate pair in it; None if the data is not one."""
    try:
        encoded = json.dumps(json.loads(data), ensure_ascii=False).encode(errors="replace")
        value = json.loads(encoded, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str | None:
    found = at(value, *keys)
    return found if isinstance(found, str) and found else None


def objects_at(value: Any, *keys: str) -> list[Json]:
    found = at(value, *keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def count_at(value: Any, *keys: str, unit: int = 1) -> int | None:
    found = at(value, *keys)
    return scaled(found, unit) if type(found) in (int, float) and 0 <= found * unit <= _LARGEST else None


def nano_usd_at(value: Any, *keys: str) -> int | None:
    return count_at(value, *keys, unit=DOLLAR)


def time_ms_at(value: Any, *keys: str) -> int | None:
    """A time with no zone is read as UTC, so that the result is the same on every machine."""
    try:
        moment = datetime.fromisoformat(text_at(value, *keys) or "")
    except ValueError:
        return None
    return max(round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0)
