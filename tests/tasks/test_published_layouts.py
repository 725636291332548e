"""Templates, dotted columns, a file for each split, and the formats in which task sets are published."""

import datetime
import gzip
import json
import zipfile

import pytest

from rsistore.config.keys import SuiteConfig
from rsistore.config.loader import convert_table
from rsistore.errors import BadInput
from rsistore.limits import MIB
from rsistore.tasks.rows import read_tasks
from support.cli import shared_data

STRAY_QUOTES = (
    'target\tinput\nnegative\t"Never again, she said.\npositive\tA fine film.\n'
    'negative\tThe record that skips is the 12"\npositive\tWorth the wait.\n'
)
CHOICES = [
    {"question": question, "choices": {"label": ["A", "B"], "text": text}, "answer": {"key": key}}
    for question, text, key in [
        ("Which is a mammal?", ["trout", "otter"], "B"),
        ("Which is a mammal?", ["badger", "newt"], "A"),
        ("Which floats on water?", ["cork", "lead"], "A"),
    ]
]
LISTED = "{{ question }}\n{% for c in choices.text %}{{ choices.label[loop.index0] }}) {{ c }}\n{% endfor %}"


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(name, content=None, **keys):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        suite = convert_table({"tasks": name, **keys}, SuiteConfig, "suites.s")
        return [task for task, _ in read_tasks(suite, tmp_path.joinpath).tasks]

    return read


def pairs(tasks):
    return [(task.input, task.target) for task in tasks]


def test_choices_are_shown_through_a_template_and_the_target_is_named_by_a_path(read):
    tasks = read("t.jsonl", jsonl(*CHOICES), template=LISTED, columns={"target": "answer.key"})
    assert pairs(tasks)[:2] == [
        ("Which is a mammal?\nA) trout\nB) otter\n", "B"),
        ("Which is a mammal?\nA) badger\nB) newt\n", "A"),
    ]
    assert len({task.id for task in tasks}) == 3 and "-2" not in tasks[1].id


def test_a_template_shows_values_alike_in_every_format(read):
    template = "{{ Big_Name }}|{{ n }}|{{ gap }}|{% if hint %}!{% endif %}{{ range(2) | join }}"
    as_json = read("t.jsonl", '{"Big Name": "<x>", "n": 3.0, "gap": null, "hint": ""}', template=template)
    as_csv = read("t.csv", "big name,n,gap,hint\n<x>,3,,\n", template=template)
    assert as_json[0].input == as_csv[0].input == "<x>|3||01"
    assert read("t.jsonl", '{"o": {"items": ["é", 2]}}', template="{{ o.items }}")[0].input == '["é",2]'


@pytest.mark.parametrize(
    "use",
    [
        "a.key",
        "a",
        "a['key']",
        "a | tojson",
        "a.values() | list",
        "a.key | default(1)",
        "a.key == 'B'",
        "a | string",
    ],
)
def test_a_template_cannot_reach_the_target(read, use):
    row, columns = '{"id": 1, "a": {"key": "B", "q": "Why?"}}', {"target": "a.key"}
    assert read("t.jsonl", row, template="{{ a.q }}", columns=columns)[0].input == "Why?"
    with pytest.raises(BadInput, match=r"line 1: the suite's `template` fails: it uses the target"):
        read("t.jsonl", row, template=f"{{{{ {use} }}}}", columns=columns)


@pytest.mark.parametrize(
    ("name", "content", "keys", "said"),
    [
        ("t.csv", "q,target\na,b\n", {"template": "{{ q }} {{ Target }}"}, "uses the target"),
        (
            "t.csv",
            "range\n5\n",
            {"template": "{{ range }}", "columns": {"target": "range"}},
            "uses the target",
        ),
        (
            "t.jsonl",
            '{"id": 1, "vars": {"q": "Why?", "a": "B"}}',
            {"columns": {"input": "vars", "target": "vars.a"}},
            'line 1: the input "vars" holds the target',
        ),
        ("t.csv", "q\na\n", {"template": "{{ q"}, "not valid Jinja"),
        ("t.csv", "q\na\n", {"template": "{{ q }}{% if hnit %}{% endif %}"}, 'has no column "hnit"'),
        ("t.csv", "q\na\n", {"template": "{{ q.__class__.__mro__ }}"}, "unsafe"),
        ("t.csv", "q\na\n", {"template": "{% include 'x' %}{{ q }}"}, "line 2: the suite's `template` fails"),
        ("t.csv", "q\na\n", {"template": "{% for _ in range(9999) %}{{ q * 999 }}{% endfor %}"}, "1 MiB"),
        ("t.csv", "q\na\n", {"template": "{{ q }}", "columns": {"input": "q"}}, "leave out `columns.input`"),
        ("t.csv", "q,c\na,\"['x']\"\n", {"template": "{% for x in c %}{{ x }}{% endfor %}"}, "saved as text"),
        ("t.csv", "q,a,b\n1,2,3\n4,5\n", {"template": "{{ q }}{{ b }}"}, "line 3: the row has 2 cells"),
        (
            "t.jsonl",
            '{"q": 1, "c": 2}\n{"q": 3}',
            {"template": "{{ q }}{{ c }}"},
            "line 2: the suite's `templ",
        ),
        ("t.jsonl", '{"q": null, "target": 1}', {"template": "Say {{ q }}"}, "nothing for the `template`"),
        ("t.jsonl", '{"input": 1, "a": {"b": 2}}', {"columns": {"target": "a.c"}}, 'nothing at "a.c"'),
        ("t.jsonl", '{"input": 1, "target": 2}', {"labels": ["A", "B"]}, "not a number from 0 to 1"),
        ("t.jsonl", '{"input": 1, "target": 2, "target": 3}', {}, 'two columns are named "target"'),
        ("t.json", '{"data": [{"input": 1}]}', {"reader": {"use": "json", "rows": "x"}}, 'no list at "x"'),
        ("t.tsv", STRAY_QUOTES, {}, 'line 2: a quote (") opens here and closes on line 4'),
        ("t.csv", "What is 2 + 2?,4\nAnd 3 + 3?,6\n", {}, "if the file has no header row"),
        ("t.csv", "version https://git-lfs.github.com/spec/v1\nsize 9\n", {}, "git lfs pull"),
        ("t.jsonl.gz", gzip.compress(b'{"input": 1}', mtime=0)[:-9], {}, "cannot be unpacked"),
        ("t.yaml", "- input: a\n  target: b\n  input: c\n", {}, 'line 3: the key "input" is given twice'),
        ("t.yaml", "- input: !!python/object/apply:os.getcwd []\n", {}, "is not read"),
        ("t.yaml", "- input: Is é bug #12 fixed?\n", {}, "line 1: YAML takes what follows # for a comment"),
        ("t.yaml", "- input: Note: this\n", {}, "line 1: this is not valid YAML"),
        ("t.yaml", "- input: a\n- target: b\n", {}, "line 2: the row has nothing under"),
        ("t.yaml", "[" * 500, {}, "too deep"),
        ("t.yaml", "a: &0 x\n" + "".join(f"k{n}: &{n + 1} [*{n}, *{n}]\n" for n in range(60)), {}, "aliases"),
        ("t.xlsx", "input,target\n", {}, "cannot be read as an Excel workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_cannot_be_read_names_its_cause(read, name, content, keys, said):
    with pytest.raises(BadInput) as caught:
        read(name, content, **keys)
    assert said in str(caught.value)


def test_a_readers_settings_settle_quotes_and_a_missing_header(read):
    tasks = read("t.tsv", STRAY_QUOTES, reader={"use": "tsv", "quotes": False})
    assert (len(tasks), tasks[0].input) == (4, '"Never again, she said.')
    assert len(read("t.tsv", reader={"use": "tsv", "quotes": True})) == 2
    headless = read("t.csv", "One, two;3\nFour;5\n", reader={"use": "csv", "header": ["input", "target"]})
    assert pairs(headless) == [("One, two", "3"), ("Four", "5")]


def test_a_column_whose_name_has_a_dot_is_still_that_column(read):
    assert read("t.csv", "input,a.b\nq,x\n", columns={"target": "a.b"})[0].target == "x"


def test_yaml_keeps_answers_as_they_were_typed(read):
    typed = ["no", "On", "007", "3.10", "1:30", "2024-01-02", "1e3", "0x1F", "1_000", "4.5", "12", "3.0"]
    rows = "".join(f"- {{ <<: *base, target: {one} }}  # a comment\n" for one in typed)
    tasks = read("t.yml.gz", gzip.compress(f"base: &base {{ input: q }}\ntests:\n{rows}".encode()))
    assert pairs(tasks) == [("q", one) for one in typed]
    assert pairs(read("t.yaml", "input: a\n---\ninput: b\ntarget: [1, x]\n")) == [
        ("a", None),
        ("b", [1, "x"]),
    ]


def test_files_for_splits_may_number_their_rows_alike(read, tmp_path):
    (tmp_path / "a.csv").write_text("id,input\n1,a\n2,b\n")
    (tmp_path / "b.yaml").write_text("- {id: 1, input: c, split: test}")
    tasks = read({"train": "a.csv", "holdout": "b.yaml"})
    assert [(task.id, task.split) for task in tasks] == [
        ("train-1", None),
        ("2", None),
        ("holdout-1", "holdout"),
    ]
    with pytest.raises(BadInput, match="says that it is in holdout, but this file is for validation"):
        read({"train": "a.csv", "validation": "b.yaml"})


def test_a_workbook_is_read_as_its_sheet_shows_it(read, tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    sheet = book.active
    shown = {"007": (7, "000"), "3.10": (3.1, "0.00"), "25%": (0.25, "0%"), "0.3": (0.1 + 0.2, "General")}
    shown |= {"2024-01-02": (datetime.datetime(2024, 1, 2), "d/m/yy"), "1200": (1200, "#,##0")}
    for row in (["My quiz"], [], ["Input", "Target"]):
        sheet.append(row)
    for value, number_format in shown.values():
        sheet.append(["q", value])
        sheet.cell(sheet.max_row, 2).number_format = number_format
    sheet.merge_cells("A4:A6")
    book.create_sheet("Empty")
    book.create_sheet("Notes", 0).append(["Read me"])
    book.save(tmp_path / "t.xlsx")
    assert pairs(read("t.xlsx")) == [("q", text) for text in shown]

    for value, said in (("#N/A", "B4 holds the error #N/A"), ("=1+1", "formula in B4 was never calculated")):
        sheet["B4"] = value
        book.save(tmp_path / "t.xlsx")
        with pytest.raises(BadInput, match=said):
            read("t.xlsx")
    for row in (["input"], ["other"]):
        book["Empty"].append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(BadInput, match='its sheets are "Notes", "Sheet", "Empty"'):
        read("t.xlsx")
    assert pairs(read("t.xlsx", reader={"use": "xlsx", "sheet": "empty"})) == [("other", None)]


@pytest.mark.slow
def test_parquet_has_its_class_labels_and_timestamps(read, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet

    label = {"_type": "ClassLabel", "names": ["neg", "pos"]}
    features = {"target": label, "tags": {"_type": "List", "feature": label}}
    columns = {
        "input": pa.array([b"a", b"b"]),
        "target": [1, -1],
        "tags": [[0, 1], []],
        "when": pa.array([86_400 * 10**9, 3_661 * 10**9 + 1], pa.timestamp("ns")),
        "score": pa.array([0.1, None], pa.float32()),
    }
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    tasks = read("t.parquet")
    assert pairs(tasks) == [("a", "pos"), ("b", None)]
    assert [task.metadata for task in tasks] == [
        {"tags": ["neg", "pos"], "when": "1970-01-02", "score": 0.1},
        {"tags": [], "when": "1970-01-01T01:01:01"},
    ]


@pytest.mark.slow
def test_limits_count_unpacked_bytes(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(101 * MIB))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(bytes(MIB)) * 5000)
    for name in ("t.xlsx", "t.csv.gz"):
        with pytest.raises(BadInput, match="unpacks to more than the limit of 100 MiB"):
            read(name)


def test_labels_name_each_accepted_answer_of_a_list(read):
    tasks = read("t.jsonl", '{"input": "q", "target": [0, 2]}', labels=["A", "B", "C"])
    assert pairs(tasks) == [("q", ["A", "C"])]


def test_the_shared_cases_of_choices_and_stray_quotes(read):
    choices, quotes = (
        shared_data(f"cases/{name}").read_bytes() for name in ("choices.jsonl", "stray-quotes.tsv")
    )
    assert len(read("t.jsonl", choices, template=LISTED, columns={"target": "answer.key"})) == 3
    with pytest.raises(BadInput, match="quote"):
        read("t.tsv", quotes)
    assert len(read("t.tsv", reader={"use": "tsv", "quotes": False})) == 4
