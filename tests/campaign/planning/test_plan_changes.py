"""What may change under a pinned plan, and what is refused by name."""

import pytest

GRADED = 'verifier = { path = "grader", run = "sh grade.sh" }'
GRADER = """sed 's/.*"target":"\\([0-9]*\\)","output":"\\1\\\\n".*/1/; t; s/.*/0/'\n"""


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("tasks.jsonl", '"7 apples"', '"7 pears"', "task t7 in tasks.jsonl was edited"),
        ("tasks.jsonl", '"target": "7"', '"target": "8"', "task t7 in tasks.jsonl was edited"),
        ("tasks.jsonl", "\n", '\n{"id": "x", "input": "x", "target": "x"}\n', "x in tasks.jsonl was added"),
        ("tasks.jsonl", '{"id": "t0", "input": "0 apples", "target": "0"}', "", "tasks.jsonl was removed"),
        ("tasks.jsonl", "}", "", "tasks.jsonl, line 1"),
        ("rsis.toml", "[harness]", "seed = 1\n[harness]", "`seed`"),
        ("rsis.toml", "[harness]", "[harness]\ntimeout = 5", "`harness.timeout`"),
        ("rsis.toml", "./answer.sh", "./other.sh", "`harness.run`"),
        ("rsis.toml", "[holdout]", 'verifier = "contains"\n[holdout]', "`suites.count.verifier`"),
        ("rsis.toml", "[holdout]", "[gate]\nalpha = 0.5\n[holdout]", "`gate.alpha`"),
        ("rsis.toml", "[holdout]", '[model]\nname = "openai/another"\n[holdout]', "`model`"),
        ("rsis.toml", "repeats = 1", "repeats = 2", "`holdout.repeats`"),
    ],
)
def test_a_pinned_file_or_key_is_named(started, name, old, new, named):
    error = started.edit(name, old, new).refusal("judge")
    assert error["kind"] == "plan_changed"
    assert named in error["message"]


def test_each_command_that_rests_on_the_plan_checks_it(started, frozen):
    for job, commands in ((started, ["run", "amend", "freeze"]), (frozen, ["holdout --once"])):
        job.edit("tasks.jsonl", '"7 apples"', '"7 pears"')
        for command in commands:
            assert job.refusal(*command.split())["kind"] == "plan_changed"


def test_an_edit_during_a_comparison_stops_the_sign_off(job):
    meddle = '[ "$knows" = 15 ] || echo "[gate]\nalpha = 0.9" >"$TRIAL_LOG.extra"\n'
    meddle += 'cat "$TRIAL_LOG.toml" "$TRIAL_LOG.extra" >"${TRIAL_LOG%/*}/experiment/rsis.toml" 2>/dev/null\n'
    job.set_up(answer=meddle + 'read n word; [ "$n" -lt "$knows" ] && echo "$n" || echo no')
    job.log.with_suffix(".toml").write_text((job.root / "rsis.toml").read_text())
    baseline = job.json("start")["baseline"]
    job.commit("know more", {"knows": "60\n"})
    assert "`gate.alpha`" in job.error("judge", "--jobs", 1, code=3)["message"]
    assert job.json("status")["refs"]["last_kept"] == baseline


def test_an_edited_grader_is_refused_until_it_is_restored(job):
    job.write({"grader/grade.sh": GRADER}).set_up(more=GRADED).run("start")
    job.commit("know more", {"knows": "60\n"})
    job.write({"grader/grade.sh": "echo 1\n"})
    assert "grader/grade.sh was edited" in job.refusal("judge")["message"]
    assert job.write({"grader/grade.sh": GRADER}).json("judge")["verdict"] == "keep"


def test_a_change_outside_editable_is_refused_and_not_scored(job):
    job.set_up(harness='editable = ["knows"]').run("start")
    job.commit("rewrite the script", {"answer.sh": "read n word; echo $n"})
    error = job.refusal("judge")
    assert (error["kind"], "answer.sh" in error["message"]) == ("not_editable", True)
    assert job.json("status")["trials"] == 0


def test_saving_the_same_plan_another_way_changes_nothing(started):
    rows = (started.root / "tasks.jsonl").read_text().splitlines()
    started.write({"tasks.jsonl": "\ufeff" + "\r\n\r\n".join(reversed(rows))})
    started.edit("rsis.toml", "[harness]", "# the defaults, spelled out\n[harness]\ntimeout = 60.0")
    assert started.json("judge")["verdict"] == "keep"


@pytest.mark.slow
def test_a_comparison_carries_on_under_other_jobs_and_a_higher_budget(started):
    before = started.json("status")["plan"]
    sealed = started.json("plan")["suites"]["count"]["holdout"]
    started.append("rsis.toml", f"[budget]\ntrials = {2 * sealed + 6}\n").run("amend")
    stopped = started.json("judge", "--jobs", 4, code=4)
    assert (stopped["verdict"], stopped["error"]["kind"], len(started.trials())) == ("undecided", "budget", 6)

    started.edit("rsis.toml", f"trials = {2 * sealed + 6}", "trials = 900")
    assert "rsis amend" in started.run("judge", code=4).stderr
    amended = started.json("amend")
    assert (amended["plan"], "`budget.trials`" in amended["changes"][0]) == (before, True)
    assert started.json("judge", "--jobs", 1)["verdict"] == "keep"
    assert len(set(started.trials())) == len(started.trials())
    assert started.json("verify")["ok"]


def test_the_end_of_the_hours_stops_trials_in_flight_without_a_score(job):
    job.set_up(answer="sleep 600", more="[budget]\nhours = 0.0001")
    assert job.error("run", code=4)["kind"] == "budget"
    assert job.json("status")["trials"] == 0


def test_start_refuses_a_budget_that_cannot_reach_the_holdout(job):
    error = job.set_up(more="[budget]\ntrials = 85").refusal("start", code=2)
    cap = error["hint"].split("cap = ")[1].split("`")[0]
    job.append("rsis.toml", f"[gate]\ncap = {cap}\n[holdout]\nrepeats = 1\n").run("start")
