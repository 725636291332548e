"""What CSV files and spreadsheets share: finding the header, and naming the cells under it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rsistore.config.text import folded, quoted
from rsistore.tasks.columns import LIKELY_COLUMNS, RowLayout
from rsistore.tasks.fields import bad_row, repeated_column

HEADER_ROWS = 50
QUOTING = 'put a cell in double quotes if it holds a separator or a quote, and write each " in it as ""'


class HeaderRow(NamedTuple):
    """A row that may be the header. A spreadsheet has no delimiter."""

    line: int
    last_line: int
    delimiter: str
    cells: Sequence[str]

    @property
    def names(self) -> list[str]:
        return [folded(cell.strip().strip('\ufeff"')) for cell in self.cells]

    @property
    def width(self) -> int:
        return sum(map(bool, self.names))

    @property
    def is_likely(self) -> bool:
        return not LIKELY_COLUMNS.isdisjoint(self.names)


def best_header(rows: Sequence[HeaderRow], source: str, layout: RowLayout) -> HeaderRow | None:
    """The first row with the most known columns."""

    def score(row: HeaderRow) -> tuple[int, ...]:
        if known := layout.known.union(layout.shown).intersection(row.names):
            return len(known), known.issuperset(layout.shown), -row.line, row.width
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


def named_rows(
    header: HeaderRow, rows: Iterable[tuple[str, Sequence[str]]], source: str, layout: RowLayout
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row comes with its place, for messages."""
    columns = header.names
    named = [name for name in columns if name]
    layout.check(named, source, may_lack_header=bool(header.delimiter))
    if len(set(named)) < len(named):
        raise repeated_column(f"{source}, line {header.line}", named)
    first = columns.index(named[0])
    shown = next((columns.index(name) for name in layout.shown if name in columns), first)

    for where, cells in rows:
        if header.delimiter and len(cells) == 1 < len(columns):
            cause = f"the row has one cell, but the header has {len(columns)}"
            hint = f"separate its cells with {quoted(header.delimiter)}, or remove it if it is a note"
            raise bad_row(where, cause, hint)
        if (
            layout.template
            and any(name in layout.shown for name in columns[len(cells) :])
            and header.delimiter
        ):
            cause = f"the row has {len(cells)} cells, but the header has {len(columns)}"
            raise bad_row(where, cause, "add the missing cells, even if they are empty")
        may_repeat_header = len(cells) > shown and len(cells[shown]) < len(columns[shown]) + 20
        if may_repeat_header and header._replace(cells=cells).names == columns:
            continue
        # Columns with no name before the first named one are a margin, or the row numbers of pandas or R.
        pairs = list(zip_longest(columns[first:], cells[first:], fillvalue=""))
        if extra := next((cell for name, cell in pairs if not name and cell.strip()), None):
            hint = QUOTING if header.delimiter else "name that column, or clear the cell"
            raise bad_row(where, f"the cell {quoted(extra)} is under no column of the header", hint)
        yield where, {name: cell for name, cell in pairs if name}
