"""Rows of a CSV or TSV file, as spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from rsistore.config.text import read_text
from rsistore.limits import ROW_BYTES, SUITE_TASKS, TASK_FILE_BYTES
from rsistore.tasks.columns import RowLayout, as_text
from rsistore.tasks.fields import Row, bad_row, row_too_large, too_many_tasks
from rsistore.tasks.tables import HEADER_ROWS, QUOTING, HeaderRow, best_header, named_rows

_DELIMITERS = ",;\t|"
_EXCEL_DELIMITER = re.compile(r'"?sep=([^\r\n"])', re.IGNORECASE)
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.(0|[0-9]*[1-9])")
_QUOTES_SETTING = 'if quotes are plain text in this file, set reader = { use = "tsv", quotes = false }'


def _read(
    usual_delimiter: str,
    path: Path,
    layout: RowLayout,
    header: tuple[str, ...] = (),
    quotes: bool | None = None,
) -> list[Row]:
    """`header` names the columns of a file that has none. `quotes` says whether they enclose cells."""
    text, source = read_text(path, TASK_FILE_BYTES), path.name
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), ROW_BYTES))
    first_rows = _first_rows(text[:ROW_BYTES], usual_delimiter)
    if header:
        fitting = Counter(row.delimiter for row in first_rows if len(row.cells) == len(header))
        delimiter = max([usual_delimiter, *fitting], key=fitting.__getitem__)
        top: HeaderRow | None = HeaderRow(0, 0, delimiter, header)
    else:
        top = best_header(first_rows, source, layout)
    if not top:
        return []
    cells = _rows_under(top, text, source, quotes=layout.as_released or quotes)
    rows: dict[str, dict[str, Any]] = dict(islice(named_rows(top, cells, source, layout), SUITE_TASKS + 1))
    if len(rows) > SUITE_TASKS:
        raise too_many_tasks(source)
    for column in {layout.of.get(field, "") for field in ("id", "target", "group")}.difference(layout.shown):
        _restore_floats(rows.values(), column)
    return [Row(where, cells) for where, cells in rows.items()]


read_csv = partial(_read, ",")
read_tsv = partial(_read, "\t")


def _restore_floats(rows: Iterable[dict[str, Any]], column: str) -> None:
    """pandas writes 42 as 42.0 in a column that has a gap or a fraction. In a mixed column, it is text."""
    filled = [row for row in rows if row.get(column, "").strip()]
    if all(_FLOAT.fullmatch(row[column].strip()) for row in filled):
        for row in filled:
            digits = row[column].strip().removesuffix(".0")
            row[column] = float(digits) if as_text(float(digits)) == digits else digits


def _first_rows(start: str, usual_delimiter: str) -> list[HeaderRow]:
    """The rows that could be the header, under each delimiter."""
    declared = _EXCEL_DELIMITER.match(start)
    delimiters = declared[1] if declared else usual_delimiter + _DELIMITERS.replace(usual_delimiter, "")
    rows = [row for delimiter in delimiters for row in islice(_split(start, delimiter), HEADER_ROWS)]
    return [row for row in rows if not (declared and row.line == 1)]


def _split(start: str, delimiter: str) -> Iterator[HeaderRow]:
    reader, last_line = csv.reader(io.StringIO(start, newline=None), delimiter=delimiter), 0
    with suppress(csv.Error):  # most delimiters are the wrong one
        for cells in reader:
            if "".join(cells).strip():
                yield HeaderRow(last_line + 1, reader.line_num, delimiter, cells)
            last_line = reader.line_num


def _lines(text: str, source: str) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if len(line) > ROW_BYTES:
            raise row_too_large(f"{source}, line {number}")
        yield line


def _rows_under(
    header: HeaderRow, text: str, source: str, *, quotes: bool | None
) -> Iterator[tuple[str, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    lines = islice(_lines(text, source), header.last_line, None)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    # Unless it is strict, the reader lets an unclosed quote swallow the rows below it.
    reader = csv.reader(
        lines,
        delimiter=header.delimiter,
        skipinitialspace=spaced,
        strict=True,
        quoting=csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL,
    )
    line, has_tabs = header.last_line + 1, header.delimiter == "\t"
    try:
        for cells in reader:
            where, last = f"{source}, line {line}", header.last_line + reader.line_num
            if has_tabs and quotes is None and last > line and _are_whole_rows(cells, len(header.cells)):
                cause = f'a quote (") opens here and closes on line {last}, which joins several rows into one'
                raise bad_row(where, cause, f"{_QUOTES_SETTING}; if that is one cell, set quotes = true")
            if "".join(cells).strip():
                yield where, cells
            line = last + 1
    except csv.Error as error:
        where = f"{source}, line {line}"
        if "field limit" in str(error):
            raise row_too_large(where) from error
        hint = f"{QUOTING}; or, {_QUOTES_SETTING}" if has_tabs else QUOTING
        raise bad_row(where, "a quoted cell is never closed, or has text after its end", hint) from error


def _are_whole_rows(cells: Sequence[str], width: int) -> bool:
    """Many TSV files quote nothing, so a cell that starts with a quote runs on to the next quote."""
    lines = [line for line in "\t".join(cells).split("\n") if line.strip()]
    return width > 1 and len(lines) > 1 and all(line.count("\t") == width - 1 for line in lines)
