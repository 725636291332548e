"""Rows of a CSV or TSV file, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from rsistore.config.text import folded, quoted, read_text
from rsistore.limits import ROW_BYTES, SUITE_TASKS, TASK_FILE_BYTES
from rsistore.tasks.columns import LIKELY_COLUMNS, ColumnNames
from rsistore.tasks.fields import Row, bad_row, repeated_column, row_too_large, too_many_tasks

_DELIMITERS = ",;\t|"
_HEADER_ROWS = 50
_EXCEL_DELIMITER = re.compile(r'"?sep=([^\r\n"])', re.IGNORECASE)
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])")
_QUOTING = 'put a cell in double quotes if it holds a separator or a quote, and write each " in it as ""'


class _Header(NamedTuple):
    """A row that may be the header."""

    line: int
    last_line: int
    delimiter: str
    cells: list[str]

    @property
    def names(self) -> list[str]:
        return [folded(cell.strip().strip('\ufeff"')) for cell in self.cells]

    @property
    def width(self) -> int:
        return sum(map(bool, self.names))

    @property
    def is_likely(self) -> bool:
        return not LIKELY_COLUMNS.isdisjoint(self.names)


def read_csv(path: Path, names: ColumnNames) -> list[Row]:
    return _rows(read_text(path, TASK_FILE_BYTES), path.name, names, ",")


def read_tsv(path: Path, names: ColumnNames) -> list[Row]:
    return _rows(read_text(path, TASK_FILE_BYTES), path.name, names, "\t")


def _rows(text: str, source: str, names: ColumnNames, usual_delimiter: str) -> list[Row]:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), ROW_BYTES))
    if not (header := _find_header(text[:ROW_BYTES], source, names, usual_delimiter)):
        return []
    rows = dict(islice(_named_rows(header, text, source, names), SUITE_TASKS + 1))
    if len(rows) > SUITE_TASKS:
        raise too_many_tasks(source)
    for column in {names.of.get("id"), names.of.get("target")} - {names.of["input"]}:
        _restore_whole_numbers(rows.values(), column or "")
    return [Row(where, cells) for where, cells in rows.items()]


def _restore_whole_numbers(rows: Iterable[dict[str, str]], column: str) -> None:
    """pandas writes 42 as 42.0 in a column that has a gap or a fraction. In a mixed column, it is text."""
    filled = [row for row in rows if row.get(column, "").strip()]
    if all(_FLOAT.fullmatch(row[column].strip()) for row in filled):
        for row in filled:
            row[column] = row[column].strip().removesuffix(".0")


def _named_rows(
    header: _Header, text: str, source: str, names: ColumnNames
) -> Iterator[tuple[str, dict[str, str]]]:
    columns = header.names
    named = [name for name in columns if name]
    names.check(named, source)
    if len(set(named)) < len(named):
        raise repeated_column(f"{source}, line {header.line}", named)
    first, input_at = columns.index(named[0]), columns.index(names.of["input"])

    for line, cells in _rows_under(header, text, source):
        where = f"{source}, line {line}"
        if len(cells) == 1 < len(columns):
            cause = f"the row has one cell, but the header has {len(columns)}"
            hint = f"separate its cells with {quoted(header.delimiter)}, or remove it if it is a note"
            raise bad_row(where, cause, hint)
        may_repeat_header = len(cells) > input_at and len(cells[input_at]) < len(columns[input_at]) + 20
        if may_repeat_header and header._replace(cells=cells).names == columns:
            continue
        # Columns with no name before the first named one are a margin, or the row numbers of pandas or R.
        pairs = list(zip_longest(columns[first:], cells[first:], fillvalue=""))
        if extra := next((cell for name, cell in pairs if not name and cell.strip()), None):
            raise bad_row(where, f"the cell {quoted(extra)} is under no column of the header", _QUOTING)
        yield where, {name: cell for name, cell in pairs if name}


def _find_header(start: str, source: str, names: ColumnNames, usual_delimiter: str) -> _Header | None:
    """The first row with the most known columns, under any delimiter."""
    declared = _EXCEL_DELIMITER.match(start)
    delimiters = declared[1] if declared else usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    rows = [row for delimiter in delimiters for row in islice(_first_rows(start, delimiter), _HEADER_ROWS)]
    rows = [row for row in rows if not (declared and row.line == 1)]

    def score(row: _Header) -> tuple[int, ...]:
        if known := names.known.intersection(row.names):
            return len(known), names.of["input"] in known, -row.line, row.width
        # Such a row is chosen only to tell the user what the columns are.
        return 0, row.is_likely, row.width > 1, -row.line

    header = max(rows, key=score, default=None)
    if header and score(header)[0] == 1:  # one known name may be a task's cell, such as the label "input"
        for row in rows:
            is_above = row.delimiter == header.delimiter and row.line < header.line
            if is_above and (row.is_likely or row.width == header.width > 1):
                hint = "remove the lines above the header, or name its columns with `columns = { … }`"
                raise bad_row(source, f"the header could be line {row.line} or line {header.line}", hint)
    return header


def _first_rows(start: str, delimiter: str) -> Iterator[_Header]:
    reader, last_line = csv.reader(io.StringIO(start, newline=None), delimiter=delimiter), 0
    with suppress(csv.Error):  # most delimiters are the wrong one
        for cells in reader:
            if "".join(cells).strip():
                yield _Header(last_line + 1, reader.line_num, delimiter, cells)
            last_line = reader.line_num


def _lines(text: str, source: str) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if len(line) > ROW_BYTES:
            raise row_too_large(f"{source}, line {number}")
        yield line


def _rows_under(header: _Header, text: str, source: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    lines = islice(_lines(text, source), header.last_line, None)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    # Unless it is strict, the reader lets an unclosed quote swallow the rows below it.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=spaced, strict=True)
    line = header.last_line + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = header.last_line + reader.line_num + 1
    except csv.Error as error:
        where = f"{source}, line {line}"
        if "field limit" in str(error):
            raise row_too_large(where) from error
        raise bad_row(where, "a quoted cell is never closed, or has text after its end", _QUOTING) from error
