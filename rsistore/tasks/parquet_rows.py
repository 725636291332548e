"""Rows of Parquet files. This needs the `parquet` extra."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.limits import SUITE_TASKS, TASK_FILE_BYTES, size_text
from rsistore.tasks.columns import ColumnNames
from rsistore.tasks.fields import Row, bad_row, repeated_column, too_many_tasks

_BATCH_ROWS = 128


def _shards_in(folder: Path) -> list[Path]:
    """The Parquet files at any depth, hidden ones aside. Their names say nothing about splits."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() == ".parquet" and path.is_file())
    return sorted(
        path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def read_parquet(path: Path, names: ColumnNames) -> Iterator[Row]:
    """A file, or a folder of shards."""
    if not (files := _shards_in(path) if path.is_dir() else [path]):
        message = f"the folder {path.name} holds no Parquet files"
        raise BadInput("tasks", message, "set the suite's `tasks` to the task file itself")
    return _rows(files, path.parent)


def _rows(shards: Sequence[Path], base: Path) -> Iterator[Row]:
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
                number = 0
                for batch in file.iter_batches(_BATCH_ROWS):
                    _check_size(source, size := size + batch.nbytes)
                    for cells in batch.to_pylist():
                        number += 1
                        yield Row(f"{source}, row {number}", cells)
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            hint = "fetch or export it again; a Git LFS pointer needs `git lfs pull`"
            raise bad_row(source, f"this cannot be read as Parquet: {error}", hint) from error


def _check_size(source: str, size: int) -> None:
    if size > TASK_FILE_BYTES:
        message = f"{source} takes the tasks past the limit of {size_text(TASK_FILE_BYTES)}"
        raise BadInput("too_large", message, "use a sample of the rows, or drop columns that no task needs")
