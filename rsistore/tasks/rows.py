"""A suite's tasks: the rows that a reader finds in a file, rows given in Python, or Harbor's folders."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rsistore.config.extensions import READERS
from rsistore.config.keys import Columns, SuiteConfig
from rsistore.config.tables import Use
from rsistore.config.text import folded
from rsistore.errors import BadInput
from rsistore.records.plans import Task
from rsistore.tasks.columns import ColumnNames
from rsistore.tasks.fields import Row, build_tasks


def read_tasks(path: Path, suite: SuiteConfig) -> Sequence[tuple[Task, Path | None]]:
    """A suite's tasks as they are now, each with its folder if it is a Harbor task."""
    if (
        path.is_dir()
        and not suite.reader
        and (any(path.rglob("task.toml")) or not any(path.rglob("*.parquet")))
    ):
        from rsistore.tasks.harbor import read_task_folders

        return read_task_folders(path)
    return [(task, None) for task in read_rows(path, suite.columns, suite.reader)]


def reader_of(path: Path, named: Use | None) -> Use:
    """Unless one is named, the reader is the one called after the ending of the file's name."""
    return named or Use("parquet" if path.is_dir() else folded(path.suffix[1:]))


def read_rows(path: Path, columns: Columns, named: Use | None = None) -> list[Task]:
    if not os.path.exists(path):
        raise BadInput("file", f"there is no task file {path}", "correct the suite's `tasks` path")
    names, choice = ColumnNames(columns), reader_of(path, named)
    try:
        reader = READERS.load(choice.use, READERS.pin(choice.use, choice.settings))
    except BadInput as error:
        if named or error.kind == "plugin":
            raise
        message = f"{path.name} is not a .jsonl, .json, .csv, .tsv or .parquet file"
        hint = 'save it as one of those (in Excel, as "CSV UTF-8"), or name the suite\'s `reader`'
        raise BadInput("tasks", message, hint) from None
    with reader.failures_named():
        return build_tasks(_numbered(reader(path, names), path.name), names, path.name)


def _numbered(rows: Iterable[object], source: str) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        yield row if isinstance(row, Row) else Row(f"{source}, row {number}", row)


def tasks_from(rows: Iterable[Mapping[str, Any]], columns: Columns, source: str) -> list[Task]:
    """The tasks of rows given in Python. Messages call them `source`."""
    return build_tasks(_numbered(rows, source), ColumnNames(columns), source)
