import itertools
import json
import tomllib

import pytest

from rsistore.config.keys import Columns
from rsistore.errors import BadInput
from rsistore.limits import ROW_BYTES, SUITE_TASKS, TASK_FILE_BYTES
from rsistore.records.plans import Task
from rsistore.tasks.columns import RowLayout
from rsistore.tasks.fingerprints import fingerprint
from rsistore.tasks.rows import read_rows, tasks_from

TASKS = [
    Task("1", " Café, please; now", "42", "train", {"topic_name": "food"}),
    Task("2", 'Say "hi"\ntwice\u2028', "15", "validation"),
    Task("3", "7", None, "holdout"),
]
ROWS = [
    {"id": "1", "input": TASKS[0].input, "target": "42", "split": "train", "topic_name": "food"},
    {"id": "2", "input": TASKS[1].input, "target": "15", "split": "validation"},
    {"id": "3", "input": "7", "split": "holdout"},
]
LOOSE_ROWS = [
    {"ID": 1, " Input ": TASKS[0].input, "Target": 42.0, "Split": "Training", "Topic Name": "food"},
    {},
    {"ID": 2.0, " Input ": TASKS[1].input, "Target": 15.0, "Split": " dev", "Topic Name": None},
    {"ID": " 3 ", " Input ": 7, "Target": float("nan"), "Split": "TEST", "Topic Name": ""},
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
HEADER = "id,input,target,split,topic_name\n"
CELLS = [
    HEADER.strip().split(","),
    ["1", '" Café, please; now"', "42", "train", "food"],
    ["2", '"Say ""hi""\ntwice\u2028"', "15", "validation", ""],
    ["3", "7", "", "holdout", ""],
]


def table(delimiter=",", before="", after=""):
    return "".join(before + delimiter.join(row) + after + "\n" for row in CELLS)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **columns):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(tmp_path / name, RowLayout(Columns(**columns)))

    return read


SAVED = {
    "clean.jsonl": JSONL,
    "loose.jsonl": "\n\n".join(map(json.dumps, LOOSE_ROWS)),
    "joined.jsonl": JSONL.replace("}\n{", "}\n\ufeff{"),
    "a-list.jsonl": json.dumps(ROWS),
    "lines.json": JSONL,
    "list.JSON": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"name": "x", "tags": ["a"], "tasks": ROWS}),
    "clean.csv": table(),
    "clean.tsv": table("\t"),
    "tabs.CSV": table("\t"),
    "semicolons.csv": table(";"),
    "bars.csv": table("|"),
    "spaced.csv": table(", "),
    "excel.csv": "sep=;\n" + table(";"),
    "declared.csv": "sep=^\n" + table("^"),
    "title.csv": 'Tasks, March;;\n"Target" set\nInput\n;;;;\n' + table(";"),
    "empty-rows.csv": "\n" + table().replace("food\n", "food\n\n,,,,\n  \n") + "\n\n",
    "capitals.csv": table().replace(HEADER, " ID,Input ,TARGET,Split,Topic Name\n"),
    "joined.csv": table().replace("food\n", "food\n\ufeff" + HEADER.upper()),
    "margins.csv": table(before=",", after=",,"),
    "short-row.csv": table().replace("holdout,", "holdout"),
    "pandas.csv": ","
    + table(before="0,").removeprefix("0,").replace(",42,", ",42.0,").replace(",15,", ",15.0,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_tasks(read, name):
    for encoding, newline in itertools.product(["utf-8", "utf-8-sig", "utf-16"], ["\n", "\r\n", "\r"]):
        assert read(name, SAVED[name].replace("\n", newline).encode(encoding)) == TASKS


def test_rows_given_in_python_follow_the_same_rules():
    assert tasks_from(iter(LOOSE_ROWS), RowLayout(Columns()), "rows") == TASKS
    with pytest.raises(BadInput, match=r"rows, row 2: .* of type object"):
        tasks_from([{"input": "a"}, {"input": object()}], RowLayout(Columns()), "rows")


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.csv", "input,target\na,b\nc, d,e\n", 'line 3: the cell "e" is under no column'),
        ("t.csv", "input,target,\na,b,c\n", 'line 2: the cell "c" is under no column'),
        ("t.csv", 'input,target\n"a\nb",c\n"d,e\nf,g\n', "line 4: a quoted cell is never closed"),
        ("t.tsv", 'input\ttarget\n"Hi" she said\tb\n', "line 2: a quoted cell"),
        ("t.csv", "input,target\na,b\nExported in May\n", "line 3: the row has one cell"),
        ("t.csv", "input,target\n ,b\n", 'line 2: the row has nothing under "input"'),
        ("t.csv", "input,Input\na,b\n", 'line 1: two columns are named "input"'),
        ("t.csv", "q,a\nstdin is,input\nstdout is,output\n", "the header could be line 1 or line 2"),
        ("t.csv", "question\nfirst\ninput\nlast\n", "the header could be line 1 or line 3"),
        ("t.csv", "question\nOne, or two?\n", 'its columns are "question"'),
        ("t.csv", "id,input\n1,a\n1,b\n", 'line 3: the id "1" is already used at t.csv, line 2'),
        ("t.csv", "input,split\na,eval\n", 'line 2: "eval" is not a split'),
        ("t.csv", "input\né\n".encode("cp1252"), "line 2: the file is not UTF-8"),
        ("t.csv", "input,target\n", "has no tasks"),
        ("t.csv", "", "has no tasks"),
        ("t.jsonl", "\n", "has no tasks"),
        ("t.jsonl", '{"input": "a"}\n{"input": "b"\n{"input": "c"}\n', "line 2: this is not valid JSON"),
        ("t.jsonl", "{“input”: “a”}", "straight double quotes"),
        ("t.jsonl", '{"input": "a"}\n\n"b"\n', "line 3: the row is not an object"),
        ("t.jsonl", '{"input": "a", "INPUT": "b"}', 'two columns are named "input"'),
        ("t.jsonl", r'{"input": "\ud83d"}', "half of a character"),
        ("t.jsonl", r'{"input": "a", "id": "\u001b[2J"}', r'the id "\x1b[2J" has a control'),
        ("t.jsonl", r'{"input": "a", "id": "a\u0000"}', "has a control"),
        ("t.jsonl", json.dumps({"input": "a", "id": "é" * 101}), "longer than 200 bytes"),
        pytest.param("t.json", "[" * 100_000, "too deep", id="deep"),
        ("t.json", '[{"input": "a",}]', "remove the comma"),
        ("t.json", '[{"input": "a"},\n{"input": ["b"]', "line 2: this is not valid JSON"),
        ("t.json", '[{"input": "a"},\n{"input": "b"}', "this is not valid JSON"),
        ("t.json", '[\n{"input": "a"},\n{"id": 1}]', "line 3: the row has nothing under"),
        ("t.json", '{"rows": [{"input": "a"}, {"id": 1}]}', "item 2: the row has nothing under"),
        ("t.json", '{"train": [{"input": "a"}], "test": [{"input": "b"}]}', 'lists of rows: "train", "test"'),
        ("t.json", '{"input": {"0": "a", "1": "b"}, "target": {"0": 1, "1": 2}}', "column by column"),
        ("t.json", '{"input": ["a", "b"], "target": [1, 2]}', "column by column"),
        ("t.xls", "PK", ".xlsx or .parquet file"),
    ],
)
def test_an_ambiguous_or_broken_file_names_the_place_and_cause(read, name, content, said):
    with pytest.raises(BadInput) as caught:
        read(name, content)
    assert caught.value.message.startswith(name)
    assert said in str(caught.value)


def test_a_missing_file_or_an_empty_folder_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"there is no task file .*gone\.csv"):
        read_rows(tmp_path / "gone.csv", RowLayout(Columns()))
    with pytest.raises(BadInput, match="holds no Parquet files"):
        read_rows(tmp_path, RowLayout(Columns()))


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv", "My tasks\nQuestion;Answer\nq;a\n"), ("t.jsonl", '{"Question": "q", "Answer": "a"}')],
)
def test_the_suggested_columns_line_reads_the_file(read, name, content):
    with pytest.raises(BadInput, match='its columns are "question", "answer"') as caught:
        read(name, content)
    columns = tomllib.loads(caught.value.hint.partition(": ")[2])["columns"]
    assert [(task.input, task.target) for task in read(name, content, **columns)] == [("q", "a")]


def test_a_named_column_must_exist_and_frees_the_default_name(read):
    row = '{"instruction": "do", "input": "this"}'
    (task,) = read("t.jsonl", row, input="Instruction")
    assert (task.input, task.metadata) == ("do", {"input": "this"})
    with pytest.raises(BadInput, match='has no column "answer"'):
        read("t.jsonl", row, target="answer")


@pytest.mark.parametrize("targets", [["3.0", "x"], ["3.0", "4"], ["3.0", "2.50"], ["007", "1e3"]])
def test_csv_targets_that_were_typed_stay_as_typed(read, targets):
    tasks = read("t.csv", "input,target\na,{}\nb,{}\n".format(*targets))
    assert [task.target for task in tasks] == targets


def test_chat_messages_become_canonical_json_and_structured_targets_stay(read):
    row = '{"input": [{"role": "user", "content": "é"}, {"role": "x"}], "target": [1, "b"], "level": 2}'
    (task,) = read("t.jsonl", row)
    assert task.input == '[{"content":"é","role":"user"},{"role":"x"}]'
    assert (task.target, task.metadata) == ([1, "b"], {"level": 2})


def test_default_ids_are_unique_and_do_not_depend_on_row_order():
    rows = [{"input": "a", "target": "x"}, {"input": "a ", "target": "y"}, {"input": "b"}, {"input": "b"}]
    orders = itertools.permutations(rows)
    (named,) = {
        frozenset((t.id, t.target) for t in tasks_from(order, RowLayout(Columns()), "rows"))
        for order in orders
    }
    a, b = fingerprint("a")[:15], fingerprint("b")[:15]
    assert named == {(a, "y"), (f"{a}-2", "x"), (b, None), (f"{b}-2", None)}


def test_a_long_cell_within_the_limit_is_read(read):
    assert len(read("t.csv", "input\n" + "x" * (ROW_BYTES - 100))[0].input) == ROW_BYTES - 100


@pytest.mark.slow
def test_input_past_a_limit_is_refused(read, tmp_path):
    with pytest.raises(BadInput, match="line 2: the row is larger than the limit of 1 MiB"):
        read("t.csv", "input\n" + "x," * ROW_BYTES)
    with pytest.raises(BadInput, match="line 2: the row is larger than the limit of 1 MiB"):
        read("t.csv", 'input\n"' + "an unclosed quote\n" * (ROW_BYTES // 10))
    with pytest.raises(BadInput, match="line 1: the row is larger than the limit of 1 MiB"):
        read("t.jsonl", json.dumps({"input": "x" * ROW_BYTES}))
    with pytest.raises(BadInput, match="more than the limit of 100,000 tasks"):
        read("t.csv", "input\n" + "x\n" * (SUITE_TASKS + 1))
    with pytest.raises(BadInput, match="more than the limit of 100,000 tasks"):
        tasks_from(itertools.repeat({"input": "x"}), RowLayout(Columns()), "rows")
    with (tmp_path / "big.jsonl").open("wb") as file:
        file.truncate(TASK_FILE_BYTES + 1)
    with pytest.raises(BadInput, match="larger than the limit of 100 MiB"):
        read_rows(tmp_path / "big.jsonl", RowLayout(Columns()))
