"""Reading the reward and the log that a Harbor task's tests leave."""

import json
import re
from pathlib import Path

from rsistore import limits
from rsistore.trials.running import RunningTrial
from rsistore.trials.verifiers.grading import take_score

TEST_LOG = "test-stdout.txt"
_FEEDBACK_BYTES = 8 * limits.KIB
# How apt, curl, wget, Git, pip, uv and npm report that they reached no server.
_DOWNLOAD_FAILED = re.compile(
    r"^(E: Failed to fetch |[WE]: .*(Temporary failure resolving|Could not resolve) "
    r"|curl: \((5|6|7|28|35|56)\) |wget: unable to resolve host "
    r"|fatal: unable to access 'http|error: Failed to (download|fetch)\b"
    r"|WARNING: Retrying \(Retry\(total=0,|npm (ERR!|error) network )",
    re.MULTILINE,
)
_TESTS_RAN = re.compile(
    r"^(=+ )?\d+ (failed|passed|errors?)\b.* in [\d.]+s|^Ran \d+ tests? in ", re.MULTILINE
)


def take_rewards(trial: RunningTrial, rewards: object, logs: Path) -> None:
    """The value named `reward` counts, or the only one. `logs` is the verifier's folder."""
    named = rewards if isinstance(rewards, dict) else {}
    value = next(iter(named.values())) if len(named) == 1 else named.get("reward")
    if not isinstance(value, int | float) or abs(value) > 1e300:
        trial.verifier_failed("left no reward" if rewards is None else "left no single number as its reward")
    elif value == 0 and _could_not_download(logs):
        trial.verifier_failed("gave 0 after it failed to download its tools: suspected infrastructure")
    else:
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


def tail(path: Path, size: int) -> bytes:
    """A container may have written the file, so no link is followed."""
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - size))
        return file.read(size)


def _could_not_download(logs: Path) -> bool:
    """Many test scripts install their test runner first, and write 0 if it then does not start."""
    log = tail(logs / TEST_LOG, limits.OUTPUT_BYTES).decode(errors="replace")
    tests_ran = (logs / "ctrf.json").exists() or _TESTS_RAN.search(log)
    return not tests_ran and bool(_DOWNLOAD_FAILED.search(log))
