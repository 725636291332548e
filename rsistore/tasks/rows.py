"""Tasks from rows: a JSON, CSV or Parquet file, or rows given in Python."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rsistore.config.keys import Columns
from rsistore.config.text import read_text
from rsistore.errors import BadInput
from rsistore.limits import TASK_FILE_BYTES
from rsistore.records.plans import Task
from rsistore.tasks.columns import ColumnNames
from rsistore.tasks.csv_rows import csv_rows
from rsistore.tasks.fields import Row, build_tasks
from rsistore.tasks.json_rows import json_rows
from rsistore.tasks.parquet_rows import parquet_rows, shards_in


def read_rows(path: Path, columns: Columns) -> list[Task]:
    """The tasks of a .jsonl, .json, .csv, .tsv or .parquet file, or of a folder of Parquet shards."""
    names, suffix = ColumnNames(columns), path.suffix.lower()
    rows: Iterable[Row]
    if not os.path.exists(path):
        raise BadInput("file", f"there is no task file {path}", "correct the suite's `tasks` path")
    if path.is_dir():
        if not (shards := shards_in(path)):
            message = f"the folder {path.name} holds no Parquet files"
            raise BadInput("tasks", message, "set the suite's `tasks` to the task file itself")
        rows = parquet_rows(shards, path.parent)
    elif suffix == ".parquet":
        rows = parquet_rows([path], path.parent)
    elif suffix in (".jsonl", ".ndjson", ".json"):
        rows = json_rows(read_text(path, TASK_FILE_BYTES), path.name, names)
    elif suffix in (".csv", ".tsv"):
        rows = csv_rows(read_text(path, TASK_FILE_BYTES), path.name, names, "\t" if suffix == ".tsv" else ",")
    else:
        message = f"{path.name} is not a .jsonl, .json, .csv, .tsv or .parquet file"
        raise BadInput("tasks", message, 'save it as one of those (in Excel, as "CSV UTF-8")')
    return build_tasks(rows, names, path.name)


def tasks_from(rows: Iterable[Mapping[str, Any]], columns: Columns, source: str) -> list[Task]:
    """The tasks of rows given in Python. Messages call them `source`."""
    numbered = (Row(f"{source}, row {number}", row) for number, row in enumerate(rows, 1))
    return build_tasks(numbered, ColumnNames(columns), source)
