"""A messy file pins the same plan as the clean one, and input past a limit is refused."""

import json

import pytest

from rsistore import limits
from support.job import Job

ROWS = [(n, f"{n} äpples", n) for n in range(30)]
CONFIG = '[harness]\nrun = ". ./answer.sh"\ntimeout = 60\n\n[suites.count]\ntasks = "{}"\n'


def lines(row, header=None, between="\n"):
    return between.join([*filter(None, [header]), *(row.format(*cells) for cells in ROWS)]) + between


CLEAN = lines('{{"id": "{}", "input": "{}", "target": "{}"}}')
MESSY = {
    "numeric.jsonl": "\ufeff" + lines('{{"ID": {}, "Input": "{}", "Target": {}}}', between="\r\n\r\n"),
    "list.json": json.dumps([{"id": a, "input": b, "target": float(c)} for a, b, c in ROWS], indent=2),
    "excel.csv": "\ufeffMy tasks;;\r\n;;\r\n" + lines("{};{};{}", "ID;Input;TARGET", "\r\n") + ";;\r\n",
    "pandas.csv": lines('{0},{0},"{1}",{2}.0', ",id,input,target"),
    "unicode.tsv": lines("{}\t{}\t{}", "id\tinput\ttarget", "\r\n").encode("utf-16"),
}


@pytest.fixture(scope="module")
def pinned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pinned")
    job = Job(folder / "experiment", folder / "home").set_up()
    job.write({"rsis.toml": CONFIG.format("tasks.jsonl"), "tasks.jsonl": CLEAN})
    unstarted = job.copy(folder / "unstarted")
    return unstarted, job.json("start")["plan"]


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_task_file_gives_the_same_plan(pinned, tmp_path, name):
    job = pinned[0].copy(tmp_path).write({"rsis.toml": CONFIG.format(name), name: MESSY[name]})
    assert job.json("start")["plan"] == pinned[1]


def test_a_messy_rsis_toml_gives_the_same_plan(pinned, tmp_path):
    typed = (
        CONFIG.format("./tasks.jsonl").replace("[harness]\nrun", "[Harness]\n\n  RUN").replace("60", '"60.0"')
    )
    job = pinned[0].copy(tmp_path).write({"rsis.toml": "\ufeff" + typed.replace("\n", " \r\n")})
    assert job.json("start")["plan"] == pinned[1]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", "id,input,target\n1,one, two or three,4\n", "a.csv, line 2"),
        ("a.csv", "input,Input,target\na,b,c\n", '"input"'),
        ("a.csv", "question,answer\na,b\n", 'columns = { input = "question", target = "answer" }'),
        ("a.csv", "input,target\nä,b\n".encode("cp1252"), "line 2: the file is not UTF-8"),
        ("a.csv", "input,target,split\na,b,train\na ,c,holdout\n", "they are the same task"),
        ("a.jsonl", json.dumps({"input": "x" * limits.ROW_BYTES, "target": 1}), "limit of 1 MiB"),
    ],
    ids=["separator", "column twice", "other names", "code page", "two splits", "row limit"],
)
def test_a_task_file_that_cannot_be_used_exits_2_with_the_cause(pinned, tmp_path, name, content, said):
    job = pinned[0].copy(tmp_path).write({"rsis.toml": CONFIG.format(name), name: content})
    error = job.refusal("start", code=2)
    assert said in error["message"] + error["hint"]


def test_an_unknown_key_suggests_the_nearest(pinned, tmp_path):
    error = pinned[0].copy(tmp_path).edit("rsis.toml", "timeout", "timeuot").refusal("start", code=2)
    assert ("harness.timeuot" in error["message"], "harness.timeout" in error["hint"]) == (True, True)


@pytest.mark.parametrize(
    ("name", "limit", "command"),
    [
        ("rsis.toml", limits.CONFIG_BYTES, "commit"),
        ("tasks.jsonl", limits.TASK_FILE_BYTES, "start"),
        ("harness/weights", limits.TREE_BYTES, "commit"),
    ],
)
def test_a_file_past_its_limit_is_refused_without_being_read_through(pinned, tmp_path, name, limit, command):
    job = pinned[0].copy(tmp_path)
    with open(job.root / name, "ab") as file:
        file.truncate(2**40)  # sparse, and far too long to read
    assert limits.size_text(limit) in job.refusal(command, code=2)["message"]
    (job.root / name).unlink()


@pytest.mark.slow
def test_a_harness_with_too_many_files_is_refused(pinned, tmp_path):
    job = pinned[0].copy(tmp_path).write({f"harness/many/{n}": "" for n in range(limits.TREE_FILES)})
    assert f"{limits.TREE_FILES:,} files" in job.refusal("commit", code=2)["message"]


def test_a_harness_that_never_stops_printing_is_cut_off(job):
    (trial,) = job.set_up(answer="yes", more='split = { train = ["t0"] }').json("run")["tasks"]
    assert (trial["outcome"], trial["ending"]) == ("unscored", "output_limit")
    assert len(trial["output"]) == limits.OUTPUT_BYTES
