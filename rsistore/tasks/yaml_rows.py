"""Rows of YAML. Values are built from the parser's events, so a file can run no code.

A plain value is a number, a boolean or null only where JSON would write it so. YAML's own rules would turn
the answers `no`, `007`, `3.10` and `1:30` into false, 7, 3.1 and 90.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rsistore.config.text import quoted, read_text
from rsistore.errors import BadInput
from rsistore.limits import TASK_FILE_BYTES, size_text
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.fields import Row, bad_row
from rsistore.tasks.json_rows import rows_in

_AS_IN_JSON = re.compile(r"null|true|false|0|-?[1-9]\d{0,17}|-?(?:0|[1-9]\d{0,6})\.\d{0,7}[1-9]", re.ASCII)
_DEEPEST = 100
_PLAIN_TAGS = {
    None,
    "!",
    *(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "map", "seq")),
}


def read_yaml(path: Path, layout: RowLayout, rows: str | None = None) -> Iterator[Row]:
    """A list of rows, a mapping that holds one, or a document for each row."""
    builder = _Builder(read_text(path, TASK_FILE_BYTES), path.name)
    try:
        documents = [document for document in builder.documents() if document is not None]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path.name}, line {mark.line + 1}" if mark else path.name
        cause = f"this is not valid YAML: {getattr(error, 'problem', None) or getattr(error, 'reason', '')}"
        raise bad_row(where, cause, "indent with spaces, and put text that holds `: ` in quotes") from error
    for document in documents:
        items = document if isinstance(document, list) else rows_in(document, path.name, layout, rows)
        for item in [document] if items is None else items:
            line = builder.lines.get(id(item))
            yield Row(f"{path.name}, line {line}" if line else path.name, item)


class _Builder:
    def __init__(self, text: str, source: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
        self._text, self._source = text, source
        self._anchors: dict[str, tuple[object, int]] = {}
        self._size = 0  # with every alias written out
        self.lines: dict[int, int] = {}  # where each mapping starts, by its id

    def documents(self) -> Iterator[object]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield self._value(event, 0)

    def _value(self, event: Any, depth: int) -> object:
        before = self._size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(
                    event, f"*{event.anchor} names no anchor", "put text that starts with * in quotes"
                )
            value, size = self._anchors[event.anchor]
            self._grow(size)
            return value
        if event.tag not in _PLAIN_TAGS:
            hint = "remove it, or put text that starts with ! in quotes"
            raise self._error(event, f"the tag {quoted(event.tag)} is not read", hint)
        if depth > _DEEPEST:
            raise self._error(event, "a value is too deep to read", "simplify the row")
        self._grow(1 + len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(depth + 1)
            self.lines[id(value)] = event.start_mark.line + 1
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _scalar(self, event: Any) -> object:
        if event.style or (event.tag or "").endswith(":str"):
            return event.value
        if re.match(r" +#[^\s#]|\ *####", self._text[event.end_mark.index : event.end_mark.index + 20]):
            hint = "put the text in quotes; or, if that is a comment, put a space after its #"
            raise self._error(event, "YAML takes what follows # for a comment, and would drop it", hint)
        if event.value in ("", "~"):
            return None
        return json.loads(event.value) if _AS_IN_JSON.fullmatch(event.value) else event.value

    def _mapping(self, depth: int) -> dict[str, object]:
        own: dict[str, Any] = {}
        for key in self._children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key is not text", "put text that starts with { in quotes")
            if key.value in own:
                hint = "remove one, or start the next row with `- `"
                raise self._error(key, f"the key {quoted(key.value)} is given twice", hint)
            own[key.value] = self._value(next(self._events), depth)
        bases = own.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            own = base | own if isinstance(base, dict) else own
        return own

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > TASK_FILE_BYTES:
            message = (
                f"{self._source} is larger than {size_text(TASK_FILE_BYTES)} with its aliases written out"
            )
            raise BadInput("too_large", message, "use fewer aliases, or a sample of the rows")

    def _error(self, event: Any, cause: str, hint: str) -> BadInput:
        return bad_row(f"{self._source}, line {event.start_mark.line + 1}", cause, hint)
