"""Rows as CSV, for a spreadsheet, or as JSON lines, which are exact."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import msgspec

from rsistore.errors import BadInput
from rsistore.queries.texts import shortened, visible

# Excel's cell holds 32,767 characters.
CELL_CHARACTERS = 32_000

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?\s*")


def write_csv(columns: Sequence[str], rows: Iterable[msgspec.Struct], out: TextIO) -> int:
    """Returns how many rows there were."""
    writer, written = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC), 0
    out.write(",".join(columns) + writer.dialect.lineterminator)
    for row in rows:
        writer.writerow(map(_cell, msgspec.to_builtins(row).values()))
        written += 1
    return written


def write_jsonl(rows: Iterable[msgspec.Struct], out: TextIO) -> int:
    written = 0
    for row in rows:
        # All that is not ASCII is escaped, so the lines are safe on a terminal.
        out.write(json.dumps(msgspec.to_builtins(row)).replace("\x7f", "\\u007f") + "\n")
        written += 1
    return written


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is whole."""
    if ".rsis" in path.resolve().parts:
        raise BadInput("file", f"{path} is inside a store", "give a place outside .rsis")
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be renamed over
        with path.open("w", encoding="utf-8", newline="") as device:
            yield device
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("w", encoding="utf-8", newline="") as out:
            yield out
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return json.dumps(value) if value else None
    return _inert(value) if isinstance(value, str) else value


def _inert(text: str) -> str:
    text = shortened(visible(text), CELL_CHARACTERS)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
