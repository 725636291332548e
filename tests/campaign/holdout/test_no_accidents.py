"""Ordinary commands neither spoil a holdout nor show its data, and say what they do to a budget."""

import shutil

import pytest

from support import loops
from support.cli import Project, counting_files

COMPARE = ["compare", "old", "new", "--run", ". ./answer.sh", "--tasks", "tasks.jsonl", "--all-tasks"]


def with_two_harnesses(project):
    answer = counting_files()["harness/answer.sh"]
    return project.write(
        {"old/answer.sh": answer, "new/answer.sh": answer, "old/knows": "0", "new/knows": "60"}
    )


@pytest.mark.parametrize("known_by", ["its folder", "the witness"])
def test_compare_leaves_the_tasks_of_an_open_holdout_alone(frozen, tmp_path, known_by):
    campaign = place = frozen
    if known_by == "the witness":
        campaign = Project(tmp_path / "campaign", tmp_path / "home").write(counting_files())
        campaign.commit("baseline")
        campaign.run("start")
        campaign.run("freeze")
        place = Project(tmp_path / "elsewhere", campaign.home)
        shutil.copy(campaign.root / "tasks.jsonl", place.root)
    compared = with_two_harnesses(place).json(*COMPARE)
    assert "tasks are left out: they are sealed in" in place.run(*COMPARE).stderr
    holdout = campaign.json("holdout", "--once")["suites"]["count"]["tasks"]
    assert (compared["sealed_tasks"], compared["compared_tasks"]) == (holdout, 60 - holdout)


def test_compare_refuses_rows_that_name_a_sealed_task_as_validation(frozen):
    rows = (frozen.root / "tasks.jsonl").read_text().replace("}", ', "split": "validation"}')
    with_two_harnesses(frozen).write({"named.jsonl": rows})
    assert frozen.error(*COMPARE, "--tasks", "named.jsonl", code=3)["kind"] == "sealed"


def test_start_warns_of_another_campaigns_sealed_tasks(project, tmp_path):
    other = Project(tmp_path / "other", project.home)
    for one, split in (
        (project, "validation = 0.3, holdout = 0.7"),
        (other, "validation = 0.8, holdout = 0.2"),
    ):
        one.write(counting_files(more=f"split = {{ {split} }}")).commit("baseline")
        warnings = one.json("start")["warnings"]
        assert any(f"are sealed in {project.root}" in text for text in warnings) == (one is other)


def test_a_run_before_start_spoils_no_other_campaigns_holdout(project, tmp_path):
    project.write(counting_files()).commit("baseline")
    project.run("start")
    other = Project(tmp_path / "other", project.home)
    other.write(counting_files(more="split = { train = 0.9, validation = 0.1 }")).commit("baseline")

    refused = other.error("run", code=3)

    assert refused["kind"] == "sealed" and str(project.root) in refused["message"]
    project.run("freeze")
    project.run("holdout", "--once")


def test_a_new_campaign_says_that_its_budget_starts_again(frozen):
    spent = frozen.json("status")["trials"]
    frozen.append("rsis.toml", "[budget]\ntrials = 5000\n")
    said = frozen.run("start", "--new").stderr
    assert f"may spend 5,000 trials, on top of the {spent} trials that campaign 1 spent" in said


def test_check_fails_on_an_unchanged_tree_whatever_was_kept_before(started):
    started.run("restore", "H0")
    started.run("judge", "--check", code=6)
    started.commit("know more", {"knows": "55\n"})
    started.run("judge", "--check")
    assert "no new gain" in started.run("judge", "--check", code=6).stderr
    assert started.json("judge", "last_kept", "--check")["recorded"]


@pytest.mark.slow
def test_a_confined_proposer_sees_only_its_own_mounts(project):
    look = f"cat {project.root}/data/answers {project.root}/tools/manual >harness/seen; true"
    proposer = loops.command(look).replace("unconfined = true", "") + '\nmounts = ["tools"]'
    files = {"data/answers": "sealed\n", "tools/manual": "open\n"}
    loops.start_with(project, proposer, harness='sandbox = "bwrap"\nmounts = ["data"]', files=files)
    (played,) = project.json("loop", "--rounds", 1)["rounds"]
    assert project.run("cat", f"{played['candidate']}:seen").stdout == "open\n"
