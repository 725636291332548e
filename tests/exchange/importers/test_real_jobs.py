"""Jobs that real Harbor wrote, from November 2025 to version 0.26."""

import json

import pytest

from rsistore.queries.imported_jobs import trajectory_of
from rsistore.records.base import DOLLAR
from support.imports import SAMPLES, ImportStore, needs_samples

pytestmark = needs_samples


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    imports = ImportStore(tmp_path_factory.mktemp("samples"))
    done = imports.take(SAMPLES)
    return imports, done, {trial.name: trial for job in done.jobs.values() for trial in job.trials}


@pytest.fixture(scope="module")
def expected():
    return {row["dir"].rpartition("/")[2]: row for row in json.loads((SAMPLES / "expected.json").read_text())}


def test_every_trial_agrees_with_its_own_result(imported, expected):
    _, _, trials = imported
    for name, row in expected.items():
        trial, usage = trials[name], trials[name].usage
        assert (trial.task, trial.agent, json.loads(trial.rewards)) == (
            row["task"],
            row["agent"],
            row["rewards"],
        )
        tokens = (row["n_input_tokens"], row["n_cache_tokens"], row["n_output_tokens"])
        assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == tokens
        assert (usage.nano_usd and usage.nano_usd / DOLLAR) == pytest.approx(row["cost_usd"], abs=1e-9)
        assert (row["exception"] or "") in (trial.reason or "")
        assert not (row["reward_valid"] is False and trial.outcome == "scored")
        assert (trial.reward is not None) == (trial.outcome == "scored")


def test_unfinished_jobs_import_as_far_as_they_go(imported, expected):
    _, done, trials = imported
    jobs = {job.name: job for job in done.jobs.values()}
    outcomes = [trial.outcome for trial in jobs["interrupted-job"].trials]
    assert (jobs["interrupted-job"].planned, outcomes) == (25, ["scored", "scored", "interrupted"])
    assert jobs["without-skills"].trials == ()
    assert [trial.outcome for name, trial in trials.items() if name not in expected] == ["interrupted"] * 3


def test_real_failures_get_the_right_source(imported):
    _, _, trials = imported
    outcomes = {
        "git-multibranch__3YoD5MZ": "infra",  # Compose failed
        "qemu-startup__BCQQKNm": "infra",  # the agent could not be installed
        "pypi-server__ARZfSZg": "unscored",  # a RuntimeError as well, but the agent's own
        "pypi-server__uvh4Pb2": "scored",  # timed out, and passed
        "rate-limit__ro6qRQr": "infra",  # Harbor 0.25 counted its reward
        "headless-terminal__KnM75z7": "interrupted",
    }
    assert {name: trials[name].outcome for name in outcomes} == outcomes


def test_no_file_is_left_out_or_taken_for_a_secret(imported):
    _, done, _ = imported
    assert (done.left_out, done.masked) == ([], [])


def test_every_trajectory_is_found_with_all_its_tool_calls(imported, expected):
    imports, _, trials = imported
    with imports.reading() as history:
        for name, row in expected.items():
            trajectory = trajectory_of(history.store, trials[name])
            assert (trajectory is None) == (row["trajectory"] is None)
            if trajectory:
                steps = json.loads((SAMPLES / row["dir"] / row["trajectory"]["file"]).read_text())["steps"]
                calls = [call["tool_call_id"] for step in steps for call in step.get("tool_calls", ())]
                assert [call.id for message in trajectory.messages for call in message.tool_calls] == calls
