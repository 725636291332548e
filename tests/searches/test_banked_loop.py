"""The `banked` policy, through the real `rsis loop`."""

import pytest

from support.cli import counting_files


def started(project, edits, more=""):
    """Each edit is the files that it replaces."""
    more = f'[proposer]\nkind = "edits"\n[gate]\npolicy = "banked"\n{more}'
    project.write(counting_files(knows=0, harness="deterministic = true", more=more))
    for number, edit in enumerate(edits):
        project.write({f"edits/{number}/{name}": f"{content}\n" for name, content in edit.items()})
    baseline = project.commit("baseline")
    project.run("start")
    return baseline


def reasons(looped):
    return [ended["reason"] for ended in looped["rounds"]]


def test_edits_pile_up_and_one_test_keeps_them_when_the_pile_is_full_or_the_loop_ends(project):
    edits = [{"knows": 20, "first": ""}, {"idle": ""}, {"knows": 40}, {"knows": 60}, {"idle": ""}]
    baseline = started(project, edits, "pile = 2")
    looped = project.json("loop", "--rounds", 5)
    rounds = looped["rounds"]
    assert reasons(looped) == ["banked", "screened_out", "better", "banked", "better"]
    assert [ended["last_kept"] for ended in rounds[:2]] == [baseline, baseline]
    assert rounds[2]["incumbent"] == baseline
    assert looped["last_kept"] == rounds[3]["candidate"]
    project.run("restore", "last_kept")
    assert sorted(path.name for path in (project.root / "harness").iterdir()) == [
        "answer.sh",
        "first",
        "knows",
    ]
    assert project.json("verify")["ok"]


@pytest.mark.slow
def test_a_pile_that_fails_its_test_moves_nothing_and_is_dropped(project):
    baseline = started(project, [{"knows": 30}, {"idle": ""}], "pile = 1\ncap = 3")
    looped = project.json("loop", "--rounds", 2)
    assert (reasons(looped), looped["last_kept"]) == (["cap", "screened_out"], baseline)
    assert looped["rounds"][1]["candidate_score"] == 0


@pytest.mark.slow
def test_a_pile_is_tested_early_when_the_budget_is_nearly_spent(project):
    started(project, [{"knows": 30}], "[budget]\ntrials = 200")
    project.edit("rsis.toml", "200", "150")
    assert reasons(project.json("loop", "--rounds", 9)) == ["better"]


@pytest.mark.slow
def test_a_pile_that_the_proposer_leaves_untested_can_be_judged_by_hand(project):
    started(project, [{"knows": 30}])
    looped = project.run("loop")
    warning = looped.stderr
    assert "none of 1 round kept" in looped.stdout
    assert project.json("campaigns")["campaigns"][0]["rounds"] == 1
    assert "banked edits are still untested" in warning
    assert project.json("judge", warning.split("rsis judge ")[1][:12])["verdict"] == "keep"
    assert "untested" not in project.run("loop").stderr
