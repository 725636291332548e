import asyncio
import subprocess
import sys
import threading

import pytest

import rsistore
from support.functions import GOOD, POOR, TASKS, count, receipts

SHORT = {"gate": {"cap": 2}}


def test_the_public_names_are_these_and_each_can_be_imported():
    assert rsistore.__all__ == [
        *("BadInput", "Briefing", "Comparison", "Damaged", "Experiment", "HoldoutReport", "Judgement"),
        *("Refused", "RsisError", "Stopped", "Task", "Trial", "__version__", "compare"),
    ]
    assert all(getattr(rsistore, name) for name in rsistore.__all__)
    assert not hasattr(rsistore, "judge")


def test_importing_the_package_loads_none_of_the_api():
    code = "import rsistore, sys; print(*sorted(m for m in sys.modules if m.startswith(('rsis', 'msgspec'))))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert loaded == ["rsistore", "rsistore.errors", "rsistore.version"]


def test_better_prompts_are_kept_once_and_the_command_verifies_it(here, capfd):
    first = rsistore.compare(POOR, GOOD, run=count, tasks=TASKS, jobs=2)
    again = rsistore.compare(POOR, GOOD, run=count, tasks=TASKS[::-1])
    assert (first.verdict, first.incumbent_score, first.candidate_score) == ("keep", 0, 1)
    assert (again.decision, again.recorded, again.ran) == (first.decision, True, 0)
    assert capfd.readouterr() == ("", "")
    assert here.json("-C", first.store, "verify")["ok"]


def test_two_functions_that_differ_only_in_a_closure_are_told_apart_and_receipts_say_how(here):
    client = threading.Lock()

    def knowing(limit):
        async def agent(trial):
            await asyncio.sleep(0)
            with client:
                return trial.input.split()[0] if limit else "no"

        return agent

    compared = rsistore.compare(
        knowing(0), knowing(1), tasks=TASKS, verifier=lambda out, task: out == task.target
    )
    assert compared.verdict == "keep"
    [isolation] = {receipt.isolation for receipt in receipts(here, compared.store)}
    assert not isolation.confined
    assert (
        "its hash covers the bytecode or value of agent, limit, but not client, libraries" in isolation.caveat
    )
    with pytest.warns(UserWarning, match="no trial ran.*no hash covers client"):
        assert rsistore.compare(knowing(1), knowing(1), tasks=TASKS).reason == "identical"


def test_a_command_finds_each_prompt_in_a_file(here):
    run = 'read n rest; [ "$n" -lt "$(cat knows)" ] && echo "$n" || echo no'
    compared = rsistore.compare(POOR, GOOD, run=run, tasks=TASKS, settings=SHORT)
    assert (compared.incumbent_score, compared.candidate_score) == (0, 1)


def test_a_crash_scores_nothing_and_is_pointed_out(here):
    with pytest.warns(UserWarning, match="every trial of the candidate failed: KeyError: 'knows'") as warned:
        compared = rsistore.compare(GOOD, {"nose": "9"}, run=count, tasks=TASKS, settings=SHORT)
    assert (compared.verdict, compared.candidate_score) == ("discard", 0)
    assert warned[0].filename == __file__


def test_a_function_that_hangs_times_out(here):
    release = threading.Event()
    settings = {"harness": {"timeout": 0.5}, "gate": {"cap": 1}}
    with pytest.warns(UserWarning, match="the candidate failed: timeout"):
        compared = rsistore.compare(
            lambda trial: "no", lambda trial: release.wait(), tasks=TASKS, settings=settings
        )
    release.set()
    assert [receipt.ending for receipt in receipts(here, compared.store)] == ["exited", "timeout"]


def test_an_outage_is_no_score_and_the_same_call_carries_on(here):
    class Service:
        calls, fails_after = 0, 6

    def flaky(prompts, trial):
        Service.calls += 1
        if Service.calls > Service.fails_after:
            raise ConnectionError("the service is down")
        return count(prompts, trial)

    with pytest.raises(rsistore.Stopped, match="the service is down"):
        rsistore.compare(POOR, GOOD, run=flaky, tasks=TASKS)
    Service.fails_after = 1000
    compared = rsistore.compare(POOR, GOOD, run=flaky, tasks=TASKS)
    assert (compared.verdict, compared.candidate_score, compared.ran) == ("keep", 1, compared.trials - 6)


@pytest.mark.parametrize(
    ("verifier", "cause"),
    [
        (lambda out, task: 1 / 0, "ZeroDivisionError"),
        (lambda out, task: "yes", "returns a number"),
        (lambda out, task: 7, "not in .0, 1."),
    ],
)
def test_a_broken_verifier_gives_no_score(here, verifier, cause):
    with pytest.raises(rsistore.Stopped, match=cause):
        rsistore.compare(POOR, GOOD, run=count, tasks=TASKS, verifier=verifier)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"run": None}, "`run` is missing"),
        ({"run": lambda question: question}, "cannot be called"),
        ({"run": len}, "not a Python function"),
        ({"candidate": "You are a helpful assistant. " * 30}, "is not a folder"),
        ({"candidate": count}, "only one of the harnesses is a function"),
        ({"candidate": {}}, "is not a harness"),
        ({"candidate": {"knows": 9}}, "is int, not text"),
        ({"candidate": {"../knows": "9"}}, "cannot name a file"),
        ({"candidate": {"knows": "9", ".env": "9"}}, "cannot name a file"),
        ({"tasks": [{"question": "?"}]}, "input"),
        ({"tasks": {"input": ["?"]}}, "not a list of rows"),
        ({"verifier": "exakt"}, 'did you mean "exact"'),
        ({"settings": {"gate": {"alpah": 0.1}}}, "alpha"),
        ({"settings": {"harness": {"sandbox": "bwrap"}}}, "runs in this process"),
        ({"jobs": 0}, "`jobs` is 0"),
    ],
)
def test_a_wrong_argument_is_named_before_any_store_is_made(here, changed, cause):
    with pytest.raises(rsistore.BadInput, match=cause):
        rsistore.compare(**{"incumbent": POOR, "candidate": GOOD, "run": count, "tasks": TASKS} | changed)
    assert not list(here.root.rglob(".rsis"))
