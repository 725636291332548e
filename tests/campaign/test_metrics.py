"""A verifier's other numbers, wherever two harnesses are shown."""

import csv
import io
import json

import pytest

from rsistore.trials.verifiers.functions import printed_grade
from rsistore.trials.verifiers.metrics import metrics_in
from support.grading import with_grader
from support.harbor import open_trials, write_task

GRADER = """\
read -r case
case $case in *'"output":"no'*) right=0;; *) right=1;; esac
echo '{"reward": '$right', "metrics": {"<b>words": '$((40 - 15 * right))'}}'
"""


@pytest.mark.slow
def test_metrics_are_shown_in_the_verdict_the_holdout_the_report_and_exports(job):
    with_grader(job, grader=GRADER, tasks=20, knows=0, more="[holdout]\nrepeats = 1").run("start")
    job.commit("know all", {"knows": "99\n"})
    judged = job.json("judge")
    assert [(arm["metrics"], arm["usd"]) for arm in judged["arms"]] == [
        ({"<b>words": 40}, None),
        ({"<b>words": 25}, None),
    ]
    assert "<b>words 40 → 25" in job.run("show", judged["decision"]).stdout
    job.run("freeze")
    assert "<b>words 40 → 25" in job.run("holdout", "--once").stdout

    job.run("report", "-o", "report.html")
    assert (job.root / "report.html").read_text().count("&lt;b&gt;words 40 → 25") == 2
    trials = job.json("export", "trials")["rows"]
    assert {(row["arm"], row["metrics"]["<b>words"]) for row in trials} == {(0, 40), (1, 25)}
    first = next(row for row in trials if row["arm"] == 0)
    assert "<b>words 40" in job.run("show", first["receipt"]).stdout
    (row,) = csv.DictReader(io.StringIO(job.run("export", "holdout").stdout))
    assert json.loads(row["candidate_metrics"]) == {"<b>words": 25}


def test_a_function_gives_them_in_a_dict():
    printed = json.loads(printed_grade({"reward": True, "metrics": {"words": 3}}))
    assert printed == {"reward": 1, "feedback": None, "metrics": {"words": 3}}


@pytest.mark.parametrize("value", ["3", None, [1], float("nan"), float("inf"), 10**400])
def test_what_is_no_number_is_left_out(value):
    assert metrics_in({"odd": value, "passed": True}) == {"passed": 1}


@pytest.mark.slow
def test_a_harbor_tasks_other_rewards_are_metrics(tmp_path):
    test = """echo '{"reward": 1, "style": 0.5}' >/logs/verifier/reward.json"""
    write_task(tmp_path / "tasks" / "task", ":", test=test)
    with open_trials(tmp_path) as trials:
        assert trials.run_trial().metrics == {"style": 0.5}
