"""The sealed tasks open once, wherever they are asked for again."""

import shutil

from rsistore.records.base import Kind
from support.forgery import forget_witness, objects_of
from support.job import Job


def assert_spent(job, *arguments):
    assert job.refusal(*arguments or ("holdout", "--once"))["kind"] == "holdout_spent"


def test_the_same_store_refuses_before_any_other_check(finished):
    assert_spent(finished)
    assert_spent(finished, "holdout")
    finished.edit("tasks.jsonl", "7 apples", "7 pears")
    assert_spent(finished)
    finished.write({"rsis.toml": "this is [not TOML"})
    assert_spent(finished)


def test_a_copy_refuses_even_on_a_machine_with_no_witness(finished, tmp_path):
    assert_spent(finished.copy(tmp_path / "beside", home=finished.home))
    forget_witness(finished)
    assert_spent(finished)


def test_a_backup_from_before_the_attempt_refuses(frozen, finished):
    shutil.rmtree(finished.root / ".rsis")
    shutil.copytree(frozen.root / ".rsis", finished.root / ".rsis")
    assert_spent(finished)
    assert_spent(finished, "holdout", "--resume")
    finished.run("repair", "--accept-rollback")
    assert_spent(finished)


def test_new_ids_spacing_and_suite_give_no_new_attempt(finished, tmp_path):
    again = Job(tmp_path / "again" / "experiment", finished.home).set_up()
    tasks = (again.root / "tasks.jsonl").read_text()
    again.write({"tasks.jsonl": tasks.replace('"id": "t', '"id": "new').replace(" apples", "  apples ")})
    again.edit("rsis.toml", "suites.count", "suites.other")
    assert_spent(again, "start")
    assert_spent(again)


def test_of_two_experiments_that_froze_only_the_first_opens(frozen, tmp_path):
    rival = Job(tmp_path / "rival" / "experiment", frozen.home).set_up(knows=20)
    rival.run("start")
    rival.run("freeze")
    frozen.run("holdout", "--once")
    assert_spent(rival)


def test_a_task_that_was_selected_on_cannot_be_sealed(frozen, tmp_path):
    other = Job(tmp_path / "other" / "experiment", frozen.home)
    other.set_up(more="split = { train = 0.1, validation = 0.2, holdout = 0.7 }")
    assert other.refusal("start")["kind"] == "holdout_used"


def test_the_store_holds_sealed_tasks_only_once_they_are_opened(frozen, finished):
    def stored_tasks(job):
        return sum(kind == Kind.BLOB and b" apples" in data for kind, _, data in objects_of(job))

    sealed = frozen.json("plan")["suites"]["count"]["holdout"]
    assert (stored_tasks(frozen), stored_tasks(finished)) == (60 - sealed, 60)
    assert sealed


def test_the_order_is_start_freeze_holdout(started, frozen):
    assert started.refusal("holdout", "--once")["kind"] == "not_frozen"
    assert frozen.refusal("judge")["kind"] == "frozen"
    assert frozen.refusal("holdout", code=2)["kind"] == "usage"
    assert frozen.refusal("holdout", "--resume")["kind"] == "not_opened"


def test_the_next_campaign_seals_only_unseen_tasks(finished):
    assert finished.refusal("start", "--new")["kind"] == "holdout_spent"
    finished.append("tasks.jsonl", "".join(f'{{"input": "{n} pears", "target": {n}}}\n' for n in range(40)))
    selected = finished.json("status")["selected"]
    second = finished.json("start", "--new")
    assert (second["campaign"], second["baseline"]) == (2, selected)
    finished.run("freeze")
    finished.run("holdout", "--once")
    assert {trial[:3] for trial in finished.trials()} == {"v1-"}  # the new rows have no ids of their own
    assert finished.json("verify")["ok"]


def test_the_holdout_stays_sealed_if_an_arm_could_not_run(frozen):
    frozen.run("redact", "H0:knows", "--reason", "private")
    error = frozen.refusal("holdout", "--once")
    assert (error["kind"], "rsis start --new" in error["hint"]) == ("redacted", True)
    assert "knows" in error["message"]
    assert frozen.json("start", "--new")["campaign"] == 2  # which a spent holdout would refuse
