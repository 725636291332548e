import datetime
import subprocess
import sys

import pytest

from rsistore.config.keys import Columns
from rsistore.errors import BadInput
from rsistore.limits import MIB, SUITE_TASKS
from rsistore.records.plans import Task
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.rows import read_rows


def write(path, **columns):
    import pyarrow.parquet

    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    return path


@pytest.mark.slow
def test_a_file_gives_the_same_tasks_as_other_formats(tmp_path):
    day = [datetime.date(2024, 1, 2), None]
    path = write(tmp_path / "t.PARQUET", ID=[1, 2], Input=["a", "b"], target=[42.0, None], day=day)
    assert read_rows(path, RowLayout(Columns())) == [
        Task("1", "a", "42", None, {"day": "2024-01-02"}),
        Task("2", "b"),
    ]


@pytest.mark.slow
def test_a_folder_of_shards_is_one_suite(tmp_path):
    write(tmp_path / "set/data/train-00001-of-00002.parquet", input=["b"])
    write(tmp_path / "set/data/train-00000-of-00002.parquet", input=["a"])
    write(tmp_path / "set/.cache/copy.parquet", input=["hidden"])
    assert [task.input for task in read_rows(tmp_path / "set", RowLayout(Columns()))] == ["a", "b"]
    write(tmp_path / "set/more.parquet", input=["c", None], target=["x", "y"])
    with pytest.raises(BadInput, match=r"set/more\.parquet, row 2: the row has nothing under"):
        read_rows(tmp_path / "set", RowLayout(Columns()))


@pytest.mark.slow
def test_a_file_that_is_broken_or_unpacks_past_a_limit_is_refused(tmp_path):
    (tmp_path / "pointer.parquet").write_text("version 1\nsize 12345\n")
    with pytest.raises(BadInput, match="cannot be read as Parquet"):
        read_rows(tmp_path / "pointer.parquet", RowLayout(Columns()))
    with pytest.raises(BadInput, match="limit of 100,000 tasks"):
        read_rows(write(tmp_path / "many.parquet", input=["x"] * (SUITE_TASKS + 1)), RowLayout(Columns()))
    with pytest.raises(BadInput, match="limit of 100 MiB"):
        read_rows(write(tmp_path / "long.parquet", input=["x" * (MIB // 2)] * 210), RowLayout(Columns()))


def test_without_pyarrow_the_hint_names_the_extra(tmp_path):
    (tmp_path / "t.parquet").touch()
    code = """
import pathlib, sys
sys.modules["pyarrow"] = None
from rsistore.tasks.columns import Columns, RowLayout
from rsistore.tasks.rows import read_rows
read_rows(pathlib.Path(sys.argv[1]), RowLayout(Columns()))
"""
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "t.parquet"], capture_output=True, text=True
    )
    assert "hint: install the extra `rsistore[parquet]`" in done.stderr


@pytest.mark.slow
def test_values_inside_lists_and_objects_are_read_as_those_outside(tmp_path):
    import pyarrow

    sizes = pyarrow.array([{"size": 0.1}, None], pyarrow.struct({"size": pyarrow.float32()}))
    path = write(tmp_path / "t.parquet", input=["a", "b"], target=[None, [b"rye", b"oats"]], more=sizes)
    assert [(task.target, task.metadata) for task in read_rows(path, RowLayout(Columns()))] == [
        (None, {"more": {"size": 0.1}}),
        (["rye", "oats"], {}),
    ]
