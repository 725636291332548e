"""The default policy's loop screens edits only when trials are scarcer than rounds."""

import pytest

from support.cli import counting_files


def looped(project, rounds):
    more = '[proposer]\nkind = "edits"\n[budget]\ntrials = 3000'
    project.write(counting_files(knows=0, more=more) | {"edits/1/idle": "\n", "edits/2/knows": "60\n"})
    baseline = project.commit("baseline")
    project.run("start")
    result = project.json("loop", "--rounds", rounds)
    assert [ended["last_kept"] for ended in result["rounds"]] == [baseline, result["rounds"][1]["candidate"]]
    assert project.json("verify")["ok"]
    return [(ended["verdict"], ended["reason"]) for ended in result["rounds"]]


def test_with_many_rounds_it_screens_and_keeps_a_clear_gain_in_its_own_round(project):
    assert looped(project, 100) == [("discard", "screened_out"), ("keep", "better")]


@pytest.mark.slow
def test_with_trials_for_every_round_it_judges_each_edit(project):
    assert looped(project, 10) == [("discard", "futile"), ("keep", "better")]
