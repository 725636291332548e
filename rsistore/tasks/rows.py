"""A suite's tasks: the rows that a reader finds in files, rows given in Python, or Harbor's folders."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from rsistore.config.extensions import READERS
from rsistore.config.keys import SplitConfig, SplitFiles, SuiteConfig
from rsistore.config.tables import Use
from rsistore.config.text import folded, quoted
from rsistore.errors import BadInput
from rsistore.limits import SUITE_TASKS, TASK_FILE_BYTES, size_text
from rsistore.records.plans import Task
from rsistore.records.settings import SPLITS, Plugin, Split
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.fields import Row, bad_row, build_tasks, too_many_tasks

_LFS_POINTER = b"version https://git-lfs"
_GZIP = b"\x1f\x8b"


class SuiteTasks(NamedTuple):
    """A suite's tasks as they are now, each with its folder if it is a Harbor task."""

    tasks: Sequence[tuple[Task, Path | None]]
    split: SplitConfig  # for those that name no split
    reader: Plugin | UnsetType = UNSET
    notes: Sequence[str] = ()


def read_tasks(
    suite: SuiteConfig, path_of: Callable[[str], Path], *, as_released: bool = False
) -> SuiteTasks:
    paths = list(map(path_of, suite.files))
    layout = RowLayout(suite.columns, suite.template, suite.labels, as_released=as_released)
    if isinstance(suite.tasks, SplitFiles):
        tasks, split = _read_split_files(suite, suite.tasks.by_split(), path_of, layout)
    elif not suite.reader and _holds_task_folders(paths[0]):
        from rsistore.tasks.harbor import read_task_folders

        return SuiteTasks(read_task_folders(paths[0]), suite.split)
    else:
        tasks, split = read_rows(paths[0], layout, suite.reader), suite.split
    readers = (_reader_of(path, suite.reader) for path in paths)
    pinned = next(filter(None, (READERS.pin(reader.use, reader.settings) for reader in readers)), UNSET)
    return SuiteTasks([(task, None) for task in tasks], split, pinned, layout.notes)


def _holds_task_folders(path: Path) -> bool:
    return path.is_dir() and (any(path.rglob("task.toml")) or not any(path.rglob("*.parquet")))


def _read_split_files(
    suite: SuiteConfig, files: Mapping[Split, str], path_of: Callable[[str], Path], layout: RowLayout
) -> tuple[list[Task], SplitConfig]:
    """The first file is shared out, by the suite's shares, between its own split and those with no file."""
    first = next(iter(files))
    shares = {split: getattr(suite.split, split) for split in SPLITS if split == first or split not in files}
    shares = {split: share for split, share in shares.items() if isinstance(share, Decimal) and share}
    is_shared = bool(shares.keys() - {first})
    found = [
        (split, task) for split in files for task in read_rows(path_of(files[split]), layout, suite.reader)
    ]
    if len(found) > SUITE_TASKS:
        raise too_many_tasks(suite.source)
    uses, tasks = Counter(task.id for _, task in found), []
    for split, task in found:
        if task.split not in (None, split):
            cause = (
                f"the task {quoted(task.id)} says that it is in {task.split}, but this file is for {split}"
            )
            raise bad_row(files[split], cause, "move the row, or remove its `split`")
        name = task.id if uses[task.id] == 1 else f"{split}-{task.id}"  # files are often numbered alike
        tasks.append(replace(task, id=name, split=None if is_shared and split == first else split))
    if not is_shared:
        return tasks, suite.split
    return tasks, SplitConfig(**{split: share / sum(shares.values()) for split, share in shares.items()})


def _reader_of(path: Path, named: Use | None) -> Use:
    """Unless one is named, the reader is the one called after the ending of the file's name."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    return named or Use("parquet" if path.is_dir() else folded(ending))


def read_rows(path: Path, layout: RowLayout, named: Use | None = None) -> list[Task]:
    with opened_rows(path, layout, named) as rows:
        return build_tasks(rows, layout, path.name)


@contextmanager
def opened_rows(path: Path, layout: RowLayout, named: Use | None = None) -> Iterator[Iterator[Row]]:
    if not os.path.exists(path):
        or_mine = ", or write it with `rsis mine`" if path.suffix == ".jsonl" else ""
        raise BadInput("file", f"there is no task file {path}", f"correct the suite's `tasks` path{or_mine}")
    choice = _reader_of(path, named)
    try:
        reader = READERS.load(choice.use, READERS.pin(choice.use, choice.settings))
    except BadInput as error:
        if named or error.kind == "plugin":
            raise
        message = f"{path.name} is not a .jsonl, .json, .csv, .tsv, .yaml, .xlsx or .parquet file"
        raise BadInput("tasks", message, "save it as one of those, or name the suite's `reader`") from None
    with _unpacked(path) as plain, reader.failures_named():
        yield _numbered(reader(plain, layout), path.name)


@contextmanager
def _unpacked(path: Path) -> Iterator[Path]:
    """The file itself or, if it is gzip, a file of the same name with its content."""
    start = b""
    with suppress(OSError), path.open("rb") as file:  # its reader names the cause, unless it is a folder
        start = file.read(len(_LFS_POINTER))
    if start == _LFS_POINTER:
        raise bad_row(path.name, "this is a Git LFS pointer, and not the file itself", "run `git lfs pull`")
    if not start.startswith(_GZIP):
        yield path
        return
    with TemporaryDirectory(prefix="rsis-") as folder:
        Path(folder, path.name).write_bytes(_gunzipped(path))
        yield Path(folder, path.name)


def _gunzipped(path: Path) -> bytes:
    import gzip
    import zlib

    try:
        with gzip.open(path) as file:
            data = file.read(TASK_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise bad_row(path.name, f"this cannot be unpacked: {error}", "fetch or compress it again") from error
    if len(data) > TASK_FILE_BYTES:
        message = f"{path.name} unpacks to more than the limit of {size_text(TASK_FILE_BYTES)}"
        raise BadInput("too_large", message, "use a sample of the rows")
    return data


def _numbered(rows: Iterable[object], source: str) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        yield row if isinstance(row, Row) else Row(f"{source}, row {number}", row)


def tasks_from(rows: Iterable[Mapping[str, Any]], layout: RowLayout, source: str) -> list[Task]:
    """The tasks of rows given in Python. Messages call them `source`."""
    return build_tasks(_numbered(rows, source), layout, source)
