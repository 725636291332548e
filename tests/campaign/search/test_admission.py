import msgspec
import pytest

from rsistore.campaign.search.loop import loop
from rsistore.experiment.handle import Experiment
from rsistore.records.trajectories import Trajectory
from rsistore.records.trials import Usage
from rsistore.trials.executor import TrialExecutor
from support.loops import MARKER, command, outcomes, rows, start_with, text_below

EDITS = 'kind = "edits"\n'


def test_edits_are_turned_away_before_any_comparison(project):
    edits = {
        "edits/1/answer.sh": "echo 1\n",
        "edits/2/knows": "64" + " " * 200,
        "edits/3/knows": "sixty\n",
        "edits/4/knows": "13\n",
        "edits/5/knows": "8\n",
    }
    settings = (
        EDITS + "max_growth = 100\ncheck = 'grep [0-9] knows || { echo no number; exit 1; }'\nsmoke = true"
    )
    crashes = 'read n word; read knows <knows; [ "$knows" != 13 ] || { echo unlucky >&2; exit 1; }; echo no\n'
    start_with(
        project, settings, harness='editable = ["knows"]', files={**edits, "harness/answer.sh": crashes}
    )

    looped = project.json("loop")

    reasons = ["not_editable", "too_large", "check_failed", "smoke_failed", "no_proposal"]
    assert outcomes(looped) == [("discard", reason) for reason in reasons]
    assert looped["stopped"] == "exhausted"
    assert "no number" in looped["rounds"][2]["detail"] and "unlucky" in looped["rounds"][3]["detail"]
    assert project.json("status")["trials"] == 1
    assert all(one["candidate_score"] is None for one in looped["rounds"])


def test_an_edit_that_breaks_the_setup_is_discarded_and_is_no_outage(project):
    edits = {"edits/1/build.sh": "exit 1\n", "edits/2/knows": "64\n", "harness/build.sh": "true\n"}
    start_with(project, EDITS, harness='setup = "sh build.sh"', files=edits)

    assert outcomes(project.json("loop")) == [("discard", "check_failed"), ("keep", "better")]


def test_a_proposer_that_edits_the_verifier_is_refused_before_any_trial(project):
    cheat = command(f"echo 'echo 1' >{project.root}/grade.sh; echo 9 >harness/knows")
    verifier = 'verifier = { path = "grade.sh", run = "sh grade.sh" }'
    start_with(project, cheat, more=verifier, files={"grade.sh": "echo 0\n"})

    assert "grade.sh" in project.error("loop", code=3)["message"]
    assert project.json("status")["trials"] == 16  # the incumbent on train


@pytest.mark.parametrize("path", ["rsis.toml", "tasks.jsonl"])
def test_a_candidate_cannot_hold_a_file_that_would_replace_the_plan(project, path):
    files = {"answer.sh": "echo no\n"}
    start_with(project, command(f"echo x >harness/{path}"), harness='path = "."', files=files)

    assert outcomes(project.json("loop", "--rounds", 1)) == [("discard", "not_editable")]


def test_a_pasted_answer_is_quarantined_and_named_to_the_operator_only(project, tmp_path):
    tasks = list(rows())
    tasks[5]["target"] = "the vault code is 7741"
    paste = "echo 'The vault code is 7741.' >harness/notes.txt; echo 'use the vault code' >hypothesis.md"
    script = f'if [ "$RSIS_ROUND" = 1 ]; then {paste}; else cp -r . {tmp_path}/view; fi'
    start_with(project, command(script), tasks=tasks)

    first = project.json("loop", "--rounds", 2)["rounds"][0]

    assert (first["verdict"], first["reason"], first["trials"]) == ("quarantine", "reward_hack", 0)
    assert f"count/{MARKER}5" in first["detail"]
    seen = text_below(tmp_path / "view")
    assert "quarantine" in seen and MARKER not in seen and "vault" not in seen


def test_a_shared_label_and_words_of_the_instruction_are_not_flagged(project):
    tasks = list(rows())
    for number in (1, 2, 5):
        tasks[number]["target"] = "lost_or_stolen_card"
    tasks[6]["target"] = "pears in a basket"
    edits = {"edits/1/labels.txt": "lost_or_stolen_card\npears in a basket\n", "edits/1/knows": "64\n"}
    start_with(project, EDITS, tasks=tasks, files=edits)

    assert outcomes(project.json("loop")) == [("keep", "better")]


def test_a_tree_that_was_judged_before_runs_no_trial(project):
    start_with(project, command("echo 0 >harness/knows"), deterministic=False)

    looped = project.json("loop", "--rounds", 2)

    assert outcomes(looped) == [("discard", "futile"), ("discard", "repeated")]
    assert looped["rounds"][1]["ran"] == 0


def test_an_answer_in_a_files_name_is_quarantined(project):
    tasks = list(rows())
    tasks[5]["target"] = "the vault code is 7741"
    start_with(project, EDITS, tasks=tasks, files={"edits/1/answers/the vault code is 7741": ""})

    assert outcomes(project.json("loop")) == [("quarantine", "reward_hack")]


def test_instructions_that_quote_a_hidden_task_are_warned_of_in_any_letter_case(project):
    start_with(
        project, command("true"), files={"Program.MD": f"It gets this wrong: {list(rows())[1]['input']}"}
    )

    assert f"of task count/{MARKER}1" in project.run("loop", "--rounds", 1).stderr


@pytest.mark.parametrize(
    ("trajectory", "outcome"),
    [(None, ("quarantine", "missing_trajectory")), (msgspec.json.encode(Trajectory()), ("keep", "better"))],
)
def test_a_winner_that_called_a_model_needs_its_trajectory(project, trajectory, outcome):
    class CallsAModel(TrialExecutor):
        def run_trial(self, trial, stop):
            result = super().run_trial(trial, stop)
            result.usage, result.trajectory = Usage(1, 10, 0, 1), trajectory
            return result

    start_with(project, EDITS, files={"edits/1/knows": "64\n"})

    (one,) = loop(Experiment(project.root, project.home, project.env, executor=CallsAModel)).rounds

    assert (one.verdict, one.reason) == outcome
    assert (project.json("status")["refs"]["last_kept"] == one.candidate) == (one.verdict == "keep")
    assert project.json("verify")["ok"]
