"""Rows of JSON: one object after another, a list of them, or an object that holds such a list."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from rsistore.config.text import folded, quoted, read_text
from rsistore.limits import TASK_FILE_BYTES
from rsistore.tasks.columns import ColumnNames
from rsistore.tasks.fields import Row, bad_row

# Files that were joined keep their byte-order marks, and rows cut from a list keep their commas.
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")


def read_json(path: Path, names: ColumnNames) -> Iterator[Row]:
    text, source = read_text(path, TASK_FILE_BYTES), path.name
    """The layout is read from the text, since .json and .jsonl are often given each other's name."""
    if text.lstrip().startswith("[") and text.rstrip().endswith("]"):
        # Item by item, so that messages name lines and a list that is too long is not read to its end.
        return _values(text.rstrip()[:-1].replace("[", " ", 1), source)
    values = _values(text, source)
    first = list(islice(values, 2))
    if len(first) == 1 and (items := _list_in(first[0].cells, source, names)) is not None:
        return (Row(f"{source}, item {number}", item) for number, item in enumerate(items, 1))
    return chain(first, values)


def _values(text: str, source: str) -> Iterator[Row]:
    decoder, start, end, line = json.JSONDecoder(), 0, 0, 1
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start, where = gap.end(), f"{source}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"this is not valid JSON: {error.msg.removesuffix(' at')} at line {error.lineno}"
            raise bad_row(where, f"{cause}, column {error.colno}", _hint(text, error.pos)) from error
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


def _list_in(document: object, source: str, names: ColumnNames) -> list[Any] | None:
    """The rows of a file that is a single JSON value, or None if that value is itself a row."""
    if not isinstance(document, dict):
        return None
    if _is_by_column(document):
        hint = 'save a list of objects; in pandas, `to_json(path, orient="records")`'
        raise bad_row(source, "the tasks are saved column by column", hint)
    if names.of["input"] in map(folded, document):
        return None
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }
    if len(lists) > 1:
        cause = f"there are several lists of rows: {', '.join(map(quoted, islice(lists, 10)))}"
        raise bad_row(source, cause, "keep one list; a row can name its own `split`")
    return next(iter(lists.values()), None)


def _is_by_column(document: dict[str, Any]) -> bool:
    """Such a file would otherwise be read as a single task."""
    columns = [list(part.values()) if isinstance(part, dict) else part for part in document.values()]
    if not all(isinstance(column, list) and len(column) > 1 for column in columns):
        return False
    return len(set(map(len, columns))) == 1 and not all(isinstance(column[0], dict) for column in columns)
