"""Rows of Parquet files. This needs the `parquet` extra."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import time
from itertools import islice
from pathlib import Path
from typing import Any

from rsistore.errors import BadInput
from rsistore.limits import SUITE_TASKS, TASK_FILE_BYTES, size_text
from rsistore.records.lenient import at
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.fields import Row, bad_row, repeated_column, too_many_tasks

_BATCH_ROWS = 128


def _shards_in(folder: Path) -> list[Path]:
    """The Parquet files at any depth, hidden ones aside. Their names say nothing about splits."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() == ".parquet" and path.is_file())
    return sorted(
        path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_parquet(path: Path, layout: RowLayout) -> Iterator[Row]:
    """A file, or a folder of shards."""
    if not (files := _shards_in(path) if path.is_dir() else [path]):
        message = f"the folder {path.name} holds no Parquet files"
        raise BadInput("tasks", message, "set the suite's `tasks` to the task file itself")
    return _rows(files, path.parent, layout.as_released)


def _rows(shards: Sequence[Path], base: Path, as_released: bool) -> Iterator[Row]:
    """Messages name each shard by its path from `base`. The limits are for all shards, unpacked."""
    rows = size = 0
    for shard in shards:
        source = str(shard.relative_to(base))
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError as error:
            message = f"reading {source} needs pyarrow, which is not installed"
            raise BadInput("missing_extra", message, "install the extra `rsistore[parquet]`") from error
        try:
            with pyarrow.parquet.ParquetFile(shard) as file:
                if (rows := rows + file.metadata.num_rows) > SUITE_TASKS:
                    raise too_many_tasks(source if len(shards) == 1 else f"the folder of {source}")
                if len(set(file.schema_arrow.names)) < len(file.schema_arrow.names):
                    raise repeated_column(source, file.schema_arrow.names)
                _check_size(source, size + shard.stat().st_size)
                number, features = 0, _features(file.schema_arrow)
                for batch in file.iter_batches(_BATCH_ROWS):
                    _check_size(source, size := size + batch.nbytes)
                    for cells in batch.to_pylist() if as_released else _plain_rows(batch, features):
                        number += 1
                        yield Row(f"{source}, row {number}", cells)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            hint = "fetch or export it again; a Git LFS pointer needs `git lfs pull`"
            raise bad_row(source, f"this cannot be read as Parquet: {error}", hint) from error


def _features(schema: Any) -> object:
    """How Hugging Face's `datasets` describes the columns."""
    return at(json.loads((schema.metadata or {}).get(b"huggingface", "{}")), "info", "features")


def _plain_rows(batch: Any, features: object) -> list[Any]:
    columns = zip(*map(_plain_values, batch.columns), strict=True)
    return [_with_labels(dict(zip(batch.schema.names, cells, strict=True)), features) for cells in columns]


def _plain_values(column: Any) -> list[Any]:
    """The values as a CSV file would have them."""
    import pyarrow

    kind = column.type
    if pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind):
        items, sizes = iter(_plain_values(column.flatten())), column.value_lengths().to_pylist()
        return [None if size is None else list(islice(items, size)) for size in sizes]
    if pyarrow.types.is_struct(kind):
        parts = {field.name: _plain_values(part) for field, part in zip(kind, column.flatten(), strict=True)}
        return [
            {name: values[row] for name, values in parts.items()} if is_valid else None
            for row, is_valid in enumerate(column.is_valid().to_pylist())
        ]
    if pyarrow.types.is_timestamp(kind):  # Python's own have no nanoseconds
        moments = column.cast(pyarrow.timestamp("us", kind.tz), safe=False).to_pylist()
        return [one.date() if one and not kind.tz and one.time() == time() else one for one in moments]
    if pyarrow.types.is_float32(kind):  # or else 0.1 would be 0.10000000149
        return [text and float(text) for text in column.cast(pyarrow.string()).to_pylist()]
    if pyarrow.types.is_binary(kind) or pyarrow.types.is_large_binary(kind):
        with suppress(pyarrow.ArrowInvalid):  # some programs save text as bytes
            column = column.cast(pyarrow.large_string())
    return list(column.to_pylist())


def _with_labels(value: Any, feature: Any) -> Any:
    """With a name for the number of each ClassLabel. The number -1 says that there is no label."""
    if isinstance(value, list):
        inner = feature[0] if feature and isinstance(feature, list) else at(feature, "feature") or feature
        return [_with_labels(item, inner) for item in value]
    if isinstance(value, dict):
        feature = at(feature, "feature") if at(feature, "_type") else feature
        return {key: _with_labels(inner, at(feature, key)) for key, inner in value.items()}
    if isinstance(value, int) and at(feature, "_type") == "ClassLabel":
        names = at(feature, "names") or []
        return None if value < 0 else names[value] if value < len(names) else value
    return value


def _check_size(source: str, size: int) -> None:
    if size > TASK_FILE_BYTES:
        message = f"{source} takes the tasks past the limit of {size_text(TASK_FILE_BYTES)}"
        raise BadInput("too_large", message, "use a sample of the rows, or drop columns that no task needs")
