import json
import random
import signal
import time

import pytest

from support.cli import Project
from support.loops import command, outcomes, start_with, verdicts

# Rounds 2, 5 and 9 fail. Rounds 3 and 7 are real gains.
TEN_ROUNDS = command("""\
case $RSIS_ROUND in
  2|5|9) echo "no idea" >&2; exit 1;;
  3) echo 36 >harness/knows;;
  7) echo 64 >harness/knows;;
  *) echo "# $RSIS_ROUND" >>harness/answer.sh;;
esac
echo "idea $RSIS_ROUND" >hypothesis.md""")
KEPT = ["keep" if number in (3, 7) else "discard" for number in range(1, 11)]


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.slow
def test_ten_rounds_run_unattended_and_leave_the_work_folder_alone(project):
    start_with(project, TEN_ROUNDS).write({"harness/notes.txt": "not committed"})
    head = project.json("status")["head"]

    looped = project.json("loop", "--rounds", 10)

    assert (verdicts(looped), looped["stopped"]) == (KEPT, "rounds")
    assert looped["rounds"][1]["detail"] == "the command failed (exit code 1): no idea"
    assert looped["rounds"][6]["hypothesis"] == "idea 7"
    status = project.json("status")
    assert (status["head"], status["changed"]) == (head, ["notes.txt"])
    assert project.run("cat", "last_kept:knows").stdout == "64\n"
    assert project.json("verify")["ok"]

    again = project.run("loop", "--rounds", 10).stdout
    assert "2 of 10 rounds kept" in again and again.count("KEEP") == 2
    assert project.json("status")["trials"] == status["trials"]


@pytest.mark.slow
def test_a_run_killed_at_random_points_ends_as_an_unbroken_one(project, tmp_path):
    unbroken = start_with(Project(tmp_path / "other", tmp_path / "other-home"), TEN_ROUNDS)
    began = time.monotonic()
    expected = unbroken.json("loop", "--rounds", 10)
    took, chance, kills = time.monotonic() - began, random.Random(14), 0
    start_with(project, TEN_ROUNDS)
    while kills < 25:
        with project.spawn("loop", "--rounds", 10) as process:
            time.sleep(chance.uniform(0.05, 0.3) * took)
            if process.poll() is not None:
                break
            process.kill()
        kills += 1

    assert kills >= 3
    assert outcomes(project.json("loop", "--rounds", 10)) == outcomes(expected)
    assert project.json("verify")["ok"]


@pytest.mark.slow
def test_a_kill_during_the_comparison_does_not_ask_the_proposer_again(project, tmp_path):
    calls, running, go = (tmp_path / name for name in ("calls", "running", "go"))
    wait = f"touch {running}; while [ ! -e {go} ]; do sleep 0.05; done"
    edit = f"echo >>{calls}; echo 64 >harness/knows; echo '{wait}' >>harness/answer.sh"
    start_with(project, command(edit))
    with project.spawn("loop", "--rounds", 1) as process:
        wait_for(running)
        process.kill()
    go.touch()

    assert verdicts(project.json("loop", "--rounds", 1)) == ["keep"]
    assert calls.read_text() == "\n"


def test_ctrl_c_ends_a_proposer_and_costs_no_round(project, tmp_path):
    running = tmp_path / "running"
    start_with(
        project, command(f"[ -e {running} ] || {{ touch {running}; sleep 600; }}; echo 64 >harness/knows")
    )
    with project.spawn("loop", "--rounds", 1, "--json") as process:
        wait_for(running)
        process.send_signal(signal.SIGINT)
        stopped = json.loads(process.communicate(timeout=60)[0])

    assert (process.returncode, stopped["stopped"], stopped["rounds"]) == (4, "interrupted", [])
    assert verdicts(project.json("loop", "--rounds", 1)) == ["keep"]


def test_the_budget_leaves_a_round_undecided_until_it_is_amended(project):
    gain = command("echo 64 >harness/knows")
    start_with(project, gain, more="[budget]\ntrials = 1000")
    project.edit("rsis.toml", "trials = 1000", "trials = 60")

    stopped = project.json("loop", "--rounds", 1, code=4)
    assert (stopped["stopped"], verdicts(stopped)) == ("budget", ["undecided"])

    project.edit("rsis.toml", "trials = 60", "trials = 2000").run("amend")
    assert verdicts(project.json("loop", "--rounds", 1)) == ["keep"]


def test_patience_stops_the_loop_and_a_perfect_score_only_warns(project):
    useless = command('echo "# $RSIS_ROUND" >>harness/answer.sh') + "patience = 2"
    start_with(project, useless, files={"harness/knows": "64\n"})

    done = project.run("loop", "--json", "--check", code=6)

    looped = json.loads(done.stdout)
    assert (verdicts(looped), looped["stopped"]) == (["discard"] * 2, "patience")
    assert done.stderr.count("perfect score") == 1


@pytest.mark.slow
def test_more_than_a_fifth_of_infra_stops_the_loop(project, tmp_path):
    flip = tmp_path / "flip"
    grader = f"if [ -e {flip} ]; then rm {flip}; echo 0; else touch {flip}; exit 1; fi"
    verifier = 'verifier = { path = "grade.sh", run = "sh grade.sh" }'
    useless = command('echo "# $RSIS_ROUND" >>harness/answer.sh')
    start_with(project, useless, more=verifier, files={"grade.sh": grader})

    stopped = project.json("loop", "--jobs", 1, code=4)

    assert (stopped["stopped"], len(stopped["rounds"])) == ("infra", 1)
    assert "more than 20%" in stopped["error"]["message"]


def test_a_keep_by_hand_ends_an_unfinished_round(project):
    start_with(project, command("echo 40 >harness/knows"), more="[budget]\ntrials = 1000")
    project.edit("rsis.toml", "trials = 1000", "trials = 60").run("loop", code=4)
    project.edit("rsis.toml", "trials = 60", "trials = 1000").commit("by hand", {"knows": "64\n"})
    assert project.json("judge")["verdict"] == "keep"

    assert outcomes(project.json("loop", "--rounds", 1)) == [("discard", "superseded")]
    assert project.json("verify")["ok"]


def test_a_changed_proposer_needs_amend(project):
    start_with(project, command("echo 64 >harness/knows"))
    project.edit("rsis.toml", "echo 64", "echo 63")

    assert "rsis amend" in project.error("loop", code=3)["hint"]
    project.run("amend")
    assert verdicts(project.json("loop", "--rounds", 1)) == ["keep"]
