import json

import pytest

from rsistore.tasks.harbor_results import read_trial
from support.imports import PHASE, write_json, write_trial

NOT_STARTED = {"agent_execution": None, "agent_result": None}


def ruled(name, counts):
    return {"exception_info": {"exception_type": name, "policy": {"has_valid_reward": counts}}}


@pytest.mark.parametrize(
    ("reward", "fields", "outcome", "counted", "blamed"),
    [
        (0.25, {}, "scored", 250_000, None),
        ({"accuracy": 0.5}, {}, "scored", 500_000, None),
        ({"reward": 0.5, "style": 7}, {}, "scored", 500_000, None),
        (1, {"error": "AgentTimeoutError"}, "scored", 1_000_000, None),
        (None, {"error": "AgentTimeoutError"}, "unscored", None, None),
        (None, {"error": "ValueError"}, "unscored", None, None),
        (None, {"error": "AgentTimeoutError", "verifier": PHASE}, "infra", None, "verifier"),
        (None, {"error": "RuntimeError", **NOT_STARTED}, "infra", None, "sandbox"),
        (None, {"error": "RewardFileNotFoundError"}, "infra", None, "verifier"),
        (None, {}, "infra", None, "verifier"),
        (0, {"error": "ApiRateLimitError"}, "infra", None, "provider"),
        (1, ruled("ApiRateLimitError", True), "scored", 1_000_000, None),
        (1, ruled("AnErrorOfALaterHarbor", False), "infra", None, "sandbox"),
        (42, {}, "infra", None, "verifier"),
        (float("nan"), {}, "infra", None, "verifier"),
        ({"accuracy": 0.8, "f1": 0.7}, {}, "infra", None, "verifier"),
        (1, {"error": "CancelledError"}, "interrupted", None, None),
    ],
)
def test_an_outage_never_becomes_a_score(tmp_path, reward, fields, outcome, counted, blamed):
    trial = read_trial(write_trial(tmp_path, "sort", reward, **fields))
    assert (trial.outcome, trial.reward, trial.fault and trial.fault.source) == (outcome, counted, blamed)


def test_a_multi_step_trial_has_its_usage_and_errors_in_its_steps(tmp_path):
    steps = [
        {"agent_result": {"n_input_tokens": 10, "cost_usd": 0.1}, "agent_execution": PHASE},
        {"agent_result": {"n_input_tokens": 5}, "exception_info": {"exception_type": "RateLimitError"}},
    ]
    trial = read_trial(write_trial(tmp_path, "sort", 0.5, step_results=steps, **NOT_STARTED))
    assert (trial.usage.input_tokens, trial.usage.nano_usd, trial.usage.output_tokens) == (15, 10**8, None)
    assert (trial.outcome, trial.reason) == ("infra", "provider: RateLimitError")


def test_a_result_that_was_cut_off_leaves_an_interrupted_trial(tmp_path):
    folder = write_trial(tmp_path, "a-task", 1)
    (folder / "result.json").write_bytes((folder / "result.json").read_bytes()[:200])
    trial = read_trial(folder)
    assert (trial.task, trial.outcome, trial.rewards) == ("a-task", "interrupted", None)


@pytest.mark.parametrize("odd", [None, "text", "\ud83d", -1, 1e999, 10**400, True, [], [None], {"a": {}}])
def test_any_field_may_hold_any_value(tmp_path, imports, odd):
    original = json.loads((write_trial(tmp_path / "job", "sort", 1) / "result.json").read_text())
    changes = [{key: odd} for key in (*original, "step_results", "started_at")]
    for outer in ("config", "agent_result", "verifier_result"):
        changes += [{outer: original[outer] | {key: odd}} for key in original[outer]]
    changes += [
        {"verifier_result": {"rewards": {"reward": odd}}},
        {"exception_info": {"exception_type": odd}},
    ]
    for number, change in enumerate(changes):
        write_json(write_trial(tmp_path / "job", "sort", 1, suffix=number) / "result.json", original | change)
    assert len(imports.job(tmp_path / "job").trials) == len(changes) + 1
