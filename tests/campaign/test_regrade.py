"""After a change of verifier, stored outputs are graded again and the harness does not run."""

import json

from rsistore.records.base import Kind
from support.forgery import objects_of, records_of
from support.grading import with_grader

CHATTY = 'read n word; if [ "$n" -lt "$knows" ]; then echo "It is $n."; else echo no; fi\n'
FIRST_TWENTY = (
    f"split = {{ train = {json.dumps([f't{n}' for n in range(20)])}, validation = 0.5, holdout = 0.5 }}"
)


def chatty(job, more="", **settings):
    return job.set_up(answer=CHATTY, more=f'verifier = "exact"\n{FIRST_TWENTY}\n{more}', **settings)


def to_number(job):
    return job.edit("rsis.toml", '"exact"', '"number"')


def test_before_start_regrade_and_run_start_no_harness(job):
    assert chatty(job).error("regrade", code=2)["kind"] == "empty"
    for trial in job.json("run")["tasks"]:
        if trial["task"] in [f"count/t{n}" for n in range(6)]:
            job.run("label", trial["receipt"], "pass")
    found = to_number(job).json("regrade")
    assert found["suites"] == {
        "count": {"before": 0, "after": 0.75, "changed": 15, "trials": 20, "failed": 0, "partial": False}
    }
    assert (found["labels"]["finding"], found["labels"]["after"]["agreed"]) == ("more", 6)
    assert "0.00 → 0.75 on count · 15 of 20 trials changed" in job.run("regrade").stdout
    ran = job.json("run")
    assert (ran["suites"]["count"]["mean"], ran["ran"], len(job.trials())) == (0.75, 0, 20)
    assert job.json("status")["trials"] == 20
    assert job.json("verify")["ok"]


def test_in_a_campaign_only_run_reuses_and_nothing_sealed_is_touched(job):
    chatty(job, "[gate]\ncap = 12").run("start")
    job.run("run")
    job.commit("know more", {"knows": "59\n"})
    job.run("judge")
    before, trials = job.json("status")["refs"], len(job.trials())
    blobs = {data for kind, _, data in objects_of(job) if kind == Kind.BLOB}

    assert "rsis regrade" in to_number(job).refusal("run")["hint"]
    assert job.json("regrade", "H0")["suites"]["count"]["changed"] == 15
    assert job.json("regrade")["suites"]["count"]["after"] > 0.5  # on the validation trials
    assert job.json("status")["refs"] == before
    assert {data for kind, _, data in objects_of(job) if kind == Kind.BLOB} == blobs

    job.write({"tasks.jsonl": (job.root / "tasks.jsonl").read_text() + '{"input": "60 x", "target": "60"}\n'})
    job.run("start", "--new")
    assert (job.json("run", "H0")["suites"]["count"]["mean"], len(job.trials())) == (0.75, trials)
    judged = job.json("judge", "--jobs", 1)
    assert judged["ran"] == judged["trials"] > 0
    assert job.json("verify")["ok"]


def test_a_deterministic_harness_is_judged_on_its_stored_outputs_and_checked_afresh(job):
    chatty(job, harness="deterministic = true").run("start")
    job.commit("know all", {"knows": "99\n"})
    assert job.json("judge")["verdict"] == "discard"
    to_number(job).run("start", "--new")
    judged = job.json("judge", "--jobs", 1)
    assert (judged["verdict"], judged["ran"]) == ("keep", 10)
    assert job.json("verify")["ok"]


def test_a_spent_holdout_is_not_graded_again(finished):
    finished.edit("rsis.toml", "[suites.count]", '[suites.count]\nverifier = "contains"')
    found = finished.json("regrade", "selected")
    rows = finished.json("export", "trials")["rows"]
    splits = [row["split"] for row in rows if row["commit"] == found["commit"]]
    assert found["suites"]["count"]["trials"] == splits.count("validation") < len(splits)
    assert finished.error("holdout", "--once", code=3)["kind"] == "holdout_spent"


def test_a_new_target_is_graded_and_a_new_input_is_run(job):
    job.set_up(more='split = { train = ["t0", "t1", "t2"] }').run("run")
    job.edit("tasks.jsonl", '"target": "0"', '"target": "zero"').edit(
        "tasks.jsonl", '"1 apples"', '"1  apples"'
    )
    found = job.json("regrade")
    assert ([row["task"] for row in found["tasks"]], found["skipped"]) == (["count/t0"], 1)
    job.run("run")
    assert "t0" not in [line.split()[0] for line in job.trials()[3:]]
    assert "t1" in [line.split()[0] for line in job.trials()[3:]]


def test_a_mended_grader_gets_the_output_on_which_it_crashed(job):
    with_grader(job, grader="exit 7", more='split = { train = ["t0"] }').run("run", code=4)
    assert "exited with 7" in job.error("regrade", code=4)["message"]
    job.write({"grader/grade.sh": """echo '{"reward": 1, "metrics": {"words": 3, "note": "x"}}'"""})
    found = job.json("regrade")["suites"]["count"]
    assert (found["before"], found["after"], found["changed"]) == (None, 1, 1)
    assert (job.json("run")["tasks"][0]["reward"], len(job.trials())) == (1, 1)
    assert [*records_of(job, Kind.RECEIPT).values()][-1]["metrics"] == {"words": "3.0"}
    assert job.json("verify")["ok"]


def test_a_harness_that_left_nothing_gets_no_second_try_unless_it_is_asked_for(job):
    job.set_up(answer="exit 1", more='verifier = "exact"\nsplit = { train = ["t0"] }').run("run")
    assert (to_number(job).json("run")["tasks"][0]["outcome"], len(job.trials())) == ("unscored", 1)
    assert job.edit("rsis.toml", '"number"', '"contains"').json("run", "--fresh")["ran"] == 1
    assert job.json("verify")["ok"]


def test_a_change_to_a_workspace_is_graded_by_new_tests_and_then_by_a_command(job):
    row = {
        "id": "w",
        "input": "make a",
        "files": "start",
        "solution": "end",
        "test": "sh test.sh",
        "split": "train",
    }
    job.write({"task/w.jsonl": json.dumps(row), "task/start/test.sh": ":", "task/end/test.sh": "ls b"})
    job.set_up(answer="touch $RSIS_WORKSPACE/a", more='verifier = "tests"')
    assert job.edit("rsis.toml", "tasks.jsonl", "task/w.jsonl").json("run")["tasks"][0]["reward"] == 0
    assert job.write({"task/end/test.sh": "ls a"}).json("regrade")["suites"]["count"]["after"] == 1
    assert job.json("run")["tasks"][0]["reward"] == 1

    job.write({"grade.sh": "[ -e $RSIS_WORKSPACE/a ] && echo 0.5"})
    job.edit("rsis.toml", '"tests"', '{ path = "grade.sh", run = "sh grade.sh" }')
    assert job.json("regrade")["suites"]["count"]["after"] == 0.5
    assert (job.json("run")["tasks"][0]["reward"], len(job.trials())) == (0.5, 1)
    assert job.json("verify")["ok"]
