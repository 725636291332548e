"""An output is stored before it is graded. Whatever then happens to the verifier, the harness runs once."""

import time

import pytest

from rsistore.records import format_one
from rsistore.records.base import Kind, encode
from support.forgery import records_of
from support.grading import GRADER, fail_gradings, with_grader

ONE_TASK = 'split = { train = ["t0"] }'


def test_a_verifier_that_fails_once_grades_the_same_output_again(job):
    fail_gradings(with_grader(job, more=ONE_TASK), 1)
    ran = job.json("run")
    assert (ran["tasks"][0]["reward"], ran["ran"], len(job.trials())) == (1, 1, 1)
    assert job.json("status")["trials"] == 1
    assert [(row["attempt"], row["outcome"]) for row in job.json("export", "trials")["rows"]] == [
        (0, "scored")
    ]
    assert job.json("verify")["ok"]


def test_a_verifier_that_stays_down_stops_the_command_and_the_budget_does_not_bar_grading(job):
    fail_gradings(with_grader(job, more=f"{ONE_TASK}\n[budget]\ntrials = 1"), 3)
    assert "only its verifier runs again" in job.error("run", code=4)["hint"]
    ran = job.json("run")
    assert (ran["tasks"][0]["reward"], ran["ran"], len(job.trials())) == (1, 0, 1)
    assert job.json("verify")["ok"]


def test_a_budget_of_n_trials_pays_for_n(job):
    with_grader(job, tasks=6, more="split = { train = 1 }\n[budget]\ntrials = 6")
    assert job.json("run", "--jobs", 4)["ran"] == 6


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_stop_while_the_verifier_works_loses_no_output(job, how):
    with_grader(job, more=ONE_TASK)
    (hang := job.log.with_suffix(".hang")).touch()
    with job.spawn("run") as process:
        while not hang.read_text():
            assert process.poll() is None
            time.sleep(0.01)
        getattr(process, how)()
    hang.unlink()
    assert (job.json("run")["tasks"][0]["reward"], len(job.trials())) == (1, 1)
    assert job.json("verify")["ok"]


def test_the_second_grading_sees_what_the_harness_left_and_nothing_of_the_first(job):
    answer = 'echo "in $REGION"; echo "to $REGION" >$RSIS_OUTPUT/route'
    checks = 'grep -q "in eu-central-1" && [ "$(cat $RSIS_OUTPUT/*)" = "to eu-central-1" ]; good=$?\n'
    checks += f"echo graded >$RSIS_OUTPUT/log\n{GRADER.splitlines()[0]}\necho $((1 - good))"
    with_grader(job, answer=answer, grader=checks, more=ONE_TASK)
    job.edit("rsis.toml", '"TRIAL_LOG"', '"TRIAL_LOG", "REGION"').env["REGION"] = "eu-central-1"
    fail_gradings(job, 1)
    (trial,) = job.json("run")["tasks"]
    assert (trial["reward"], trial["output"]) == (1, "in [redacted:REGION]\n")
    assert job.run("cat", f"{trial['receipt']}:log").stdout == "graded\n"


def test_an_output_that_was_redacted_before_its_grade_is_no_score(job):
    fail_gradings(with_grader(job, more=ONE_TASK), 2).error("run", code=4)
    *_, receipt = records_of(job, Kind.RECEIPT).values()
    job.run("redact", receipt["output"])
    assert "was redacted" in job.error("run", code=4)["message"]
    assert len(job.trials()) == 1


@pytest.mark.parametrize("policy", ["bounded", "noise-band"])
def test_a_preset_grades_again_too(job, policy):
    more = f'split = {{ train = 0.4, validation = 0.4, holdout = 0.2 }}\n[gate]\npolicy = "{policy}"'
    more += '\ncost = "size"' * (policy == "bounded")
    job.write({"harness/prompt.md": "Count.\n"})
    with_grader(job, tasks=15, harness='editable = ["prompt.md"]', more=more).run("start")
    job.commit("ask nicely", {"prompt.md": "Count, please.\n"})
    fail_gradings(job, 1).run("judge", "--jobs", 1)
    assert {row["outcome"] for row in job.json("export", "trials")["rows"]} == {"scored"}
    assert len(job.trials()) == job.json("status")["trials"]
    assert job.json("verify")["ok"]


def test_close_failed_ends_a_slot_whose_output_cannot_be_graded(job):
    with_grader(job, more="[gate]\ncap = 12").run("start")
    job.commit("know all", {"knows": "99\n"})
    fail_gradings(job, 2).run("judge", "--jobs", 1, "--close-failed")
    assert [row["outcome"] for row in job.json("export", "trials")["rows"]][:2] == ["infra", "closed"]
    assert job.json("verify")["ok"]


def test_a_built_in_verifier_needs_one_receipt_of_format_1(job):
    job.set_up(more=ONE_TASK).run("run")
    (receipt,) = records_of(job, Kind.RECEIPT).values()
    assert format_one.fits("receipt", encode(receipt))
