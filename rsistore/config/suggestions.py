"""What a user who typed an unknown key or choice may have meant."""

from collections.abc import Iterator

from msgspec import inspect as types

from rsistore.config.keys import Config
from rsistore.config.text import nearest


def unknown_key_hint(name: str, where: str, known: list[str]) -> str:
    """Points to the same key in another table, else to the nearest key here, else to the nearest anywhere."""
    tables: dict[str, list[str]] = {}
    for table, key in _keys(types.type_info(Config), ""):
        tables.setdefault(key, []).append(table)
    here, anywhere = nearest(name, known), nearest(name, tables)
    guess = f"did you mean `{where}.{here}`?" if where else f"did you mean `{here}`?"
    if here and name not in tables:
        return guess
    if anywhere:
        homes = sorted(tables[anywhere], key=lambda table: table.count("."))[:3]
        places = (f"in [{table}]" if table else "at the top, above the first table" for table in homes)
        moved = f"`{anywhere}` belongs {' or '.join(places)}"
        return f"{guess} ({moved})" if here else moved
    return f"the keys here are {', '.join(known)}"


def _keys(kind: types.Type, table: str) -> Iterator[tuple[str, str]]:
    """Every key at or under a table, with the table that holds it."""
    match kind:
        case types.StructType():
            for field in (field for field in kind.fields if field.name != "settings"):
                yield table, field.encode_name
                yield from _keys(field.type, f"{table}.{field.encode_name}".lstrip("."))
        case types.DictType():
            yield from _keys(kind.value_type, f"{table}.NAME")
        case types.UnionType():
            for option in kind.types:
                yield from _keys(option, table)
        case types.Metadata():
            yield from _keys(kind.type, table)
