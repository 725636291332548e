import json

import pytest

from support.loops import command, outcomes, start_with

NOISE_BAND = '[gate]\npolicy = "noise-band"'


def test_it_says_before_the_first_round_that_no_keep_is_possible_at_16_of_19(project):
    splits = ["train"] * 19 + ["validation", "holdout"] * 4
    tasks = [{"input": f"{n} apples", "target": str(n), "split": split} for n, split in enumerate(splits)]
    perfect = command("echo 99 >harness/knows")
    start_with(
        project,
        perfect,
        harness='editable = ["knows"]',
        more=NOISE_BAND,
        tasks=tasks,
        files={"harness/knows": "16\n"},
    )

    done = project.run("loop", "--rounds", 1, "--json")

    assert done.stderr.index("no KEEP is possible") < done.stderr.index("DISCARD")
    assert "band is 0.185, so an edit would have to score above 1.027" in done.stderr
    assert outcomes(json.loads(done.stdout)) == [("discard", "within_noise")]
    assert any("no KEEP is possible" in warning for warning in project.json("plan")["warnings"])


@pytest.mark.slow
def test_an_a_b_test_is_one_judged_commit_and_lists_wins_and_losses(project):
    start_with(project, 'kind = "examples"', harness='editable = ["knows"]', more=NOISE_BAND)
    project.commit("a little more", {"knows": "13\n"})

    judged = project.json("judge")

    assert (judged["reason"], judged["tasks"]) == (
        "within_noise",
        {"won": ["count/t12", "count/t8"], "lost": []},
    )
    assert "count/t12" in project.run("show", judged["decision"]).stdout
    project.commit("less", {"knows": "4\n"})
    *_, lost, why = project.run("judge").stdout.splitlines()
    assert "count/t4" in lost and "  lost\n" in project.run(*why.split()[3:]).stdout
    project.commit("all", {"knows": "64\n"})
    assert project.json("judge")["verdict"] == "keep" and project.json("verify")["ok"]


def test_only_one_file_may_be_editable(project):
    project.run("init")
    project.edit("rsis.toml", "[proposer]", f"{NOISE_BAND}\n[proposer]").commit("baseline")

    assert "only one file" in project.error("start", code=2)["message"]
