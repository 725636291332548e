"""Rows of an Excel workbook, with each cell as the text that the sheet shows."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from itertools import chain, islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from rsistore.config.text import folded, quoted
from rsistore.errors import BadInput, RsisError
from rsistore.limits import TASK_FILE_BYTES, size_text
from rsistore.tasks.columns import RowLayout, as_text
from rsistore.tasks.fields import Row, bad_row
from rsistore.tasks.tables import HEADER_ROWS, HeaderRow, best_header, named_rows

_SHEET_ROWS = 2**20
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA_WITHOUT_VALUE = re.compile(rb'<c r="(\w+)"[^<>]*><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')


def read_excel(path: Path, layout: RowLayout, sheet: str | None = None) -> Iterator[Row]:
    """`sheet` is needed where several have the input's column."""
    try:
        with (
            path.open("rb") as file,
            zipfile.ZipFile(file) as archive,
            warnings.catch_warnings(action="ignore"),
        ):
            if sum(member.file_size for member in archive.infolist()) > TASK_FILE_BYTES:
                message = f"{path.name} unpacks to more than the limit of {size_text(TASK_FILE_BYTES)}"
                raise BadInput("too_large", message, "use a sample of the rows")
            chosen = _sheet(
                openpyxl.load_workbook(file, read_only=True, data_only=True), sheet, layout, path.name
            )
            # In read-only mode, openpyxl tells neither of merged cells nor of formulas without a value.
            rows = _filled_rows(chosen, archive.read(chosen._worksheet_path), path.name)
            top = list(islice(rows, HEADER_ROWS))
            if header := best_header([HeaderRow(n, n, "", cells) for n, cells in top], path.name, layout):
                below = ((f"{path.name}, row {n}", cells) for n, cells in chain(top, rows) if n > header.line)
                yield from (Row(*named) for named in named_rows(header, below, path.name, layout))
    except RsisError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        hint = "save it again as .xlsx, with no password"
        raise bad_row(path.name, f"this cannot be read as an Excel workbook: {error}", hint) from error


def _sheet(workbook: Any, name: str | None, layout: RowLayout, source: str) -> Any:
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # some programs record a wrong size, and rows would be lost
    sheets = [
        sheet
        for sheet in workbook.worksheets
        if (folded(sheet.title) == folded(name) if name else sheet.sheet_state == "visible")
        and any(cell is not None for row in sheet.iter_rows(max_row=1000, values_only=True) for cell in row)
    ]
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_columns(sheet, layout.shown)]
    if len(sheets) != 1:
        cause = f"its sheets are {', '.join(map(quoted, workbook.sheetnames[:20]))}"
        raise bad_row(source, cause, 'name the one with tasks: reader = { use = "xlsx", sheet = "NAME" }')
    return sheets[0]


def _has_columns(sheet: Any, names: list[str]) -> bool:
    rows = sheet.iter_rows(max_row=HEADER_ROWS, values_only=True)
    return any({folded(str(cell)) for cell in row}.issuperset(names) for row in rows)


def _filled_rows(sheet: Any, xml: bytes, source: str) -> Iterator[tuple[int, list[str]]]:
    """A cell that is merged downwards counts in each of its rows."""
    for formula in _FORMULA_WITHOUT_VALUE.finditer(xml):
        if b't="str"' not in formula[0]:
            hint = "open the workbook in a spreadsheet program, and save it again"
            raise bad_row(source, f"the formula in {formula[1].decode()} was never calculated", hint)
    bounds = (range_boundaries(found.decode()) for found in _MERGED.findall(xml))
    merged = {(top, (left or 1) - 1): bottom or 0 for left, top, _, bottom in bounds}
    carried: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(islice(sheet.iter_rows(), _SHEET_ROWS), 1):
        cells = [_text(cell, source) for cell in row]
        if "".join(cells).strip():
            for column, (text, bottom) in carried.items():
                if number <= bottom:
                    cells += [""] * (column + 1 - len(cells))
                    cells[column] = text
            carried |= {
                at: (text, merged[number, at]) for at, text in enumerate(cells) if (number, at) in merged
            }
            yield number, cells


def _text(cell: Any, source: str) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        raise bad_row(source, f"the cell {cell.coordinate} holds the error {value}", "correct or clear it")
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if isinstance(value, bool):
        return as_text(value)
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), cell.number_format)
    # Excel writes a control character, such as a carriage return, as _x000D_.
    return str(value).replace("_x000D_", "")


def _number(value: Decimal, number_format: str) -> str:
    """With the zeros and the percent sign that its format shows, as in 007, 3.10 and 25%. Never rounded."""
    shown = re.fullmatch(r"(0+)(?:\.(0+))?(%?)", number_format)
    least_whole, least_fraction, percent = shown.groups("") if shown else ("", "", "")
    whole, _, fraction = format((value * 100 if percent else value).normalize(), "f").partition(".")
    fraction = fraction.ljust(len(least_fraction), "0")
    return whole.zfill(len(least_whole)) + (fraction and f".{fraction}") + percent
