"""Rows of JSON: one object after another, a list of them, or an object that holds such a list."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rsistore.config.text import folded, quoted, read_text
from rsistore.limits import TASK_FILE_BYTES
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.fields import Row, bad_row, repeated_column

# Files that were joined keep their byte-order marks, and rows cut from a list keep their commas.
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_json(path: Path, layout: RowLayout, rows: str | None = None) -> Iterator[Row]:
    """The structure is read from the text, since .json and .jsonl are often given each other's name."""
    text, source = read_text(path, TASK_FILE_BYTES), path.name
    decoder = json.JSONDecoder(object_pairs_hook=None if layout.as_released else _object)
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        # Item by item, so that messages name lines and a list that is too long is not read to its end.
        text = text.rstrip()[:-1].replace("[", " ", 1)
        if not rows:
            return _values(text, source, decoder)
    values = _values(text, source, decoder)
    if rows:
        return (
            Row(f"{where}, item {n}", row)
            for where, cells in values
            for n, row in enumerate(_rows_at(cells, rows, where), 1)
        )
    first = list(islice(values, 2))
    if len(first) == 1 and (items := rows_in(first[0].cells, source, layout)) is not None:
        return (Row(f"{source}, item {number}", item) for number, item in enumerate(items, 1))
    return chain(first, values)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise KeyError([key for key, _ in pairs])
    return found


def _values(text: str, source: str, decoder: json.JSONDecoder) -> Iterator[Row]:
    start, end, line = 0, 0, 1
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start, where = gap.end(), f"{source}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"this is not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}"
            raise bad_row(where, f"{cause}, column {error.colno}", _hint(text, error.pos)) from error
        except KeyError as error:
            raise repeated_column(where, error.args[0]) from None
        except (ValueError, RecursionError) as error:
            raise bad_row(where, "a value is too long or too deep to read", "simplify the row") from error
        yield Row(where, value)


def _hint(text: str, position: int) -> str:
    found = text[position : position + 1]
    if found in ("“", "”", "„", "‘", "’", "'"):
        return "JSON needs straight double quotes, not curly or single ones"
    if (
        found in ("]", "}", ",")
        and text[max(0, position - 100) : position + 1].rstrip("]} \t\r\n")[-1:] == ","
    ):
        return "remove the comma after the last item"
    return 'write one object a line, as in {"input": "…", "target": "…"}, with no title or comments'


def rows_in(
    document: object, source: str, layout: RowLayout, path: str | None = None
) -> Iterable[Any] | None:
    """The rows in a file's one value, or None if that value is itself a row."""
    if path:
        return _rows_at(document, path, source)
    if not isinstance(document, dict):
        return None
    if _is_by_column(document):
        hint = 'save a list of objects; in pandas, `to_json(path, orient="records")`'
        raise bad_row(source, "the tasks are saved column by column", hint)
    if all(layout.is_among(name, list(map(folded, document))) for name in layout.shown):
        return None
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }
    if len(lists) > 1:
        cause = f"there are several lists of rows: {', '.join(map(quoted, islice(lists, 10)))}"
        kind = "yaml" if re.search(r"(?i)\.ya?ml\b", source) else "json"
        raise bad_row(
            source, cause, f'name one, as in reader = {{ use = "{kind}", rows = {quoted(list(lists)[-1])} }}'
        )
    return next(iter(lists.values()), None)


def _rows_at(value: object, path: str, where: str) -> Iterator[object]:
    """The items of the lists along a dotted path. Each also has the other keys of the objects around it."""
    step, _, rest = path.partition(".")
    if not (isinstance(value, dict) and isinstance(items := value.get(step), list | dict)):
        raise bad_row(where, f"there is no list at {quoted(step)}", "correct the reader's `rows`")
    around = {key: inner for key, inner in value.items() if not isinstance(inner, list | dict)}
    for item in items if isinstance(items, list) else [items]:
        row = around | item if isinstance(item, dict) else item
        yield from _rows_at(row, rest, where) if rest else [row]


def _is_by_column(document: dict[str, Any]) -> bool:
    """Such a file would otherwise be read as a single task."""
    columns = [list(part.values()) if isinstance(part, dict) else part for part in document.values()]
    if not all(isinstance(column, list) and len(column) > 1 for column in columns):
        return False
    return len(set(map(len, columns))) == 1 and not all(isinstance(column[0], dict) for column in columns)
