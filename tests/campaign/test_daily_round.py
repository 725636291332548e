"""Run, read the failures, edit, run those again, judge, and read what was lost."""

import json
import shlex

import pytest

import rsistore
from support.cli import COUNTING_HARNESS, counting_files
from support.reports import steering_characters
from support.viewer import viewing

pytestmark = pytest.mark.slow

SIX = 'split = { train = ["t0", "t1", "t2", "t3", "t4", "t5"], validation = ["t6", "t7"], holdout = ["t8"] }'
OTHER = '[suites.other]\ntasks = "other.jsonl"\nsplit = { train = ["t0", "u1"] }'


def names(ran):
    return [trial["task"] for trial in ran["tasks"]]


def pasted(project, command, *more):
    program, *arguments = shlex.split(command)
    assert program == "rsis"
    return project.run(*arguments, *more).stdout


def test_after_an_edit_only_the_failures_run(job):
    job.set_up(tasks=9, knows=2, more=SIX)
    assert "`--failed`" in job.refusal("run", "--failed", code=2)["hint"]
    shown = job.run("run").stdout
    assert "  input     2 apples\n  target    2\n  output    no\n  feedback  " in shown
    assert "and 1 more failed; `rsis run --failed` shows each" in shown and "5 apples" not in shown
    assert "5 apples" in job.run("run", "--failed").stdout and len(job.trials()) == 6

    job.run("start")
    job.commit("know more", {"knows": "4\n"})
    ran = job.json("run", "--failed")
    assert names(ran) == [f"count/t{n}" for n in (2, 3, 4, 5)] and len(job.trials()) == 10
    assert (ran["failed"], ran["left_out"], ran["tasks"][0]["target"]) == (["count/t4", "count/t5"], 2, "2")
    shown = job.run("run", "--failed").stdout
    assert "passes 0 of 2 chosen tasks of count" in shown and "scores" not in shown
    assert "on some tasks of count" in job.run("regrade").stdout
    with viewing(job) as viewer:
        assert "No score: 4 of 6 tasks ran, and 2 passed" in viewer.get("runs").text

    job.commit("know all", {"knows": "9\n"})
    assert job.json("run", "--failed")["failed"] == []
    assert "nothing ran" in job.run("run", "--failed").stdout and len(job.trials()) == 12
    job.run("restore", "H0")  # whose failures an edit that was undone does not hide
    job.commit("know one more", {"knows": "3\n"})
    assert len(names(job.json("run", "--failed"))) == 4
    assert job.json("run")["suites"]["count"]["mean"] == 0.5 and len(job.trials()) == 18
    assert job.json("verify")["ok"]


def test_suites_and_tasks_are_named(job):
    rows = ({"id": name, "input": "0 pears " + name, "target": "0"} for name in ("t0", "u1"))
    job.write({"other.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    job.set_up(tasks=9, knows=2, more=f"{SIX}\n{OTHER}")
    assert names(job.json("run", "--task", "t0", "--task", "count/t3")) == [
        "count/t0",
        "count/t3",
        "other/t0",
    ]
    assert job.json("plan")["baseline_tasks"] < 3  # tasks that were picked are no sample
    assert names(job.json("run", "--suite", "count", "--failed")) == ["count/t3"]
    shown = job.run("run", "--suite", "other").stdout
    assert "scores 1.00 on other" in shown and "6 train tasks left out" in shown
    assert "  input     0 apples" in job.run("run", "--task", "count/t0").stdout
    for arguments, words in {
        ("--suite", "cuont"): "did you mean `count`?",
        ("--suite", "x"): "the names are count, other",
        ("--task", "U1"): "did you mean `u1`?",
        ("--task", "other/u2"): "did you mean `other/u1`",
        ("--task", "u1", "--suite", "count"): "add `--suite other`",
        ("--task", "t6"): "count/t6 is a validation task",
        ("--task", "t8"): 'no train task is named "t8"',
    }.items():
        error = job.refusal("run", *arguments, code=2)
        assert words in error["message"] + error["hint"] and "t8" not in error["hint"]


def test_to_retry_the_failures_raises_no_score(job, tmp_path):
    """The harness says that it is deterministic, but knows everything once the file `luck` exists."""
    job.env["LUCK"] = str(luck := tmp_path / "luck")
    job.set_up(answer=f'[ -e "$LUCK" ] && echo 9 >knows; {COUNTING_HARNESS}', tasks=9, knows=3, more=SIX)
    job.edit("rsis.toml", 'env = ["TRIAL_LOG"]', 'env = ["TRIAL_LOG", "LUCK"]\ndeterministic = true')
    job.run("run")
    luck.touch()
    # Under a new verifier, the first draw takes the stored outputs, and a verdict on train would read it.
    job.append("rsis.toml", 'verifier = "contains"\n').run("start")
    for number in (1, 2):
        ran = job.json("run", "--task", "t5", "--fresh")
        assert ([trial["draw"] for trial in ran["tasks"]], ran["ran"], ran["failed"]) == ([number], 1, [])
    assert job.json("run", "--task", "t0")["ran"] == 0
    assert {trial["draw"] for trial in job.json("run", "--fresh")["tasks"]} == {1}
    assert job.json("run")["suites"]["count"]["mean"] == 0.5
    with viewing(job) as viewer:
        assert 'class="figure">0.75<' in viewer.get("runs").body  # without the third trial of t5
    assert job.json("verify")["ok"]


def test_a_failure_is_cut_and_cannot_steer_the_terminal(job):
    job.set_up(answer=r"printf '\033[2J\r'; seq 100000", tasks=9, more=SIX)
    job.write(
        {"tasks.jsonl": counting_files(tasks=9)["tasks.jsonl"].replace("apples", "\\u202e" + "a" * 9000)}
    )
    shown = job.run("run", "--task", "t1").stdout
    assert not steering_characters(shown) and len(shown) < 2000
    assert r"\x1b[2J\r1" in shown and "[… 99,990 lines left out …]" in shown and " 100000\n" in shown
    assert job.json("run", "--task", "t1")["tasks"][0]["output"].count("\n") == 100_000


def test_a_verdict_ends_with_what_was_lost_and_a_command_that_works(project):
    files = counting_files(tasks=30, knows=30)
    project.write({"tasks.jsonl": files["tasks.jsonl"].replace('"id": "t', '"id": "it\'s $t')})
    for folder, knows in (("old", 30), ("new", 3)):
        project.write({f"{folder}/answer.sh": COUNTING_HARNESS, f"{folder}/knows": f"{knows}\n"})
    outside = type(project)(project.root.parent, project.home)
    compare = "-C", "experiment", "compare", "old", "new", "--run", ". ./answer.sh", "--tasks", "tasks.jsonl"
    *_, lost, why = (printed := outside.run(*compare, "--store", "my evidence").stdout).splitlines()
    compared = outside.json(*compare, "--store", "my evidence")
    first = compared["lost"][0]
    assert lost.startswith(f"lost:     {first['task']}, ") and why == f"see why:  {compared['show']}"
    assert (first["incumbent"], first["candidate"]) == (1, 0) and "apples" not in printed
    number, shown = first["task"].rpartition("t")[2], pasted(outside, compared["show"])
    assert f"  input     {number} apples\n  target    {number}\n" in shown
    assert shown.index(f"  output    {number}\n") < shown.index("  output    no\n")
    both = json.loads(pasted(outside, compared["show"], "--json"))
    assert [both[arm]["receipt"] for arm in ("incumbent", "candidate")] == first["receipts"][
        :: len(first["receipts"]) - 1
    ]
    assert "target\n" in pasted(outside, shown.split("`")[-2])
    assert "tasks lost" in pasted(outside, compared["next"].split("`")[1])


def test_a_judged_commit_shows_its_tasks_but_no_sealed_one(frozen):
    decision = frozen.json("show")["commit"]["decision"]
    lost = frozen.json("show", decision)["lost"][0]["task"]
    assert frozen.json("show", "--task", lost.partition("/")[2])["change"] == "lost"
    assert "did you mean" in frozen.error("show", "--task", lost + "x", code=2)["hint"]
    assert "has no verdict" in frozen.error("show", "H0", "--task", lost, code=2)["message"]


def test_python_has_the_same_filters(tmp_path, monkeypatch):
    monkeypatch.setenv("RSIS_HOME", str(tmp_path / "home"))
    experiment = rsistore.Experiment(
        tmp_path / "experiment",
        {"knows": "01"},
        tasks=[{"id": n, "input": str(n), "target": "yes", "split": "train"} for n in range(4)],
        run=lambda prompts, trial: "yes" if trial.input in prompts["knows"] else "no",
    )
    [suite] = experiment.run().suites
    assert experiment.run({"knows": "12"}).failed == [f"{suite}/0", f"{suite}/3"]
    ran = experiment.run({"knows": "012"}, failed=True)
    assert ([trial.input for trial in ran.tasks], ran.suites[suite].left_out) == (["0", "3"], 2)
    assert [trial.input for trial in experiment.run(suite=suite, task=[1, 2]).tasks] == ["1", "2"]
