"""Reading the reward and the log that a Harbor task's tests leave."""

import json
from pathlib import Path

from rsistore import limits
from rsistore.tasks.harbor_logs import NO_TOOLS, TEST_LOG, could_not_download, tail
from rsistore.trials.running import RunningTrial
from rsistore.trials.verifiers.grading import take_score
from rsistore.trials.verifiers.metrics import metrics_in

_FEEDBACK_BYTES = 8 * limits.KIB


def take_rewards(trial: RunningTrial, rewards: object, logs: Path) -> None:
    """The value named `reward` counts, or the only one. `logs` is the verifier's folder."""
    named = rewards if isinstance(rewards, dict) else {}
    value = next(iter(named.values())) if len(named) == 1 else named.get("reward")
    if not isinstance(value, int | float) or abs(value) > 1e300:
        trial.verifier_failed("left no reward" if rewards is None else "left no single number as its reward")
    elif value == 0 and could_not_download(logs):
        trial.verifier_failed(NO_TOOLS)
    else:
        others = {name: number for name, number in named.items() if name != "reward" and len(named) > 1}
        trial.result.metrics = metrics_in(others)
        take_score(trial, float(value))


def read_rewards(logs: Path) -> object:
    """As Harbor reads them: reward.json, or else reward.txt. None if there is neither."""
    try:
        if (logs / "reward.json").is_file():
            return json.loads(tail(logs / "reward.json", limits.ROW_BYTES))
        if (logs / "reward.txt").is_file():
            return {"reward": float(tail(logs / "reward.txt", limits.ROW_BYTES))}
    except (ValueError, RecursionError):
        return {}
    return None


def feedback(logs: Path) -> str:
    return tail(logs / TEST_LOG, _FEEDBACK_BYTES).decode(errors="replace")
