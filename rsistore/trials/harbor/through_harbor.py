"""A Harbor task through `harbor run`: one job of one trial, read back as an ordinary result."""

import json
import re
import shlex
import shutil
from pathlib import Path

import msgspec

from rsistore import limits
from rsistore.config.harbor import read_config
from rsistore.records.settings import HarnessSettings
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Command, Exit
from rsistore.sandboxes.harbor import AGENT, HarborSandbox
from rsistore.tasks.harbor_logs import tail
from rsistore.tasks.harbor_results import HarborTrial, read_trajectory, read_trial
from rsistore.trials.base import TrialResult
from rsistore.trials.harbor.grading import feedback, take_rewards
from rsistore.trials.running import RunningTrial

_LONGEST_SECONDS = 24 * 3600  # Harbor enforces the task's own limits; this is for a Harbor that hangs
_OWN_COMMAND = re.compile(r"\s*harbor\s+(?=run\b)")


def run_through_harbor(trial: RunningTrial, task_folder: Path) -> None:
    result, jobs = trial.result, trial.scratch / "jobs"
    assert isinstance(trial.sandbox, HarborSandbox) and result.files
    with trial.gateway() as access:
        arguments = _arguments(trial.context.plan.harness, task_folder, jobs)
        command = Command(arguments, trial.harness, _LONGEST_SECONDS, env=trial.variables, access=access)
        ended = trial.sandbox.run_harbor(command, trial.scratch, trial.stop)
        found = [(ran, folder) for folder in jobs.glob("job/*/") if (ran := read_trial(folder))]
        if ended.ending == "interrupted":
            result.ending = "interrupted"
            return
        if ended.fault or len(found) != 1 or found[0][0].ending == "interrupted":
            _note_failure(result, ended, len(found))
            return
        ran, folder = found[0]
        result.ending = ran.ending
    _keep_files(folder, result.files)
    _note_trial(trial, ran, folder, result.files)


def _arguments(settings: HarnessSettings, task_folder: Path, jobs: Path) -> str:
    if own := _OWN_COMMAND.match(settings.run):
        chosen = settings.run[own.end() :].strip()
    else:
        options: dict[str, object] = {"run": settings.run}
        config = read_config(task_folder)
        if not (config.agent.timeout_sec or config.steps):
            options["timeout"] = float(settings.timeout)
        words = [f"--agent-kwarg={name}={json.dumps(value)}" for name, value in options.items()]
        chosen = shlex.join(["run", "--agent", AGENT, *words])
    # `--yes` lets a task read Harbor's environment, which holds only what the user listed.
    ours = ["--path", str(task_folder), "--jobs-dir", str(jobs), "--job-name", "job", "--quiet", "--yes"]
    return f"{chosen} {shlex.join([*ours, '--n-attempts', '1', '--max-retries', '0'])}"


def _note_failure(result: TrialResult, ended: Exit, trials: int) -> None:
    result.stderr = (ended.stdout + ended.stderr)[-limits.KEPT_LOG_BYTES :]
    cause = f"ran {trials} trials in place of one" if trials > 1 else "finished no trial; see its log"
    result.faults.append(Fault("sandbox", ended.fault or f"`harbor run` {cause}"))


def _note_trial(trial: RunningTrial, ran: HarborTrial, folder: Path, evidence: Path) -> None:
    result, logs = trial.result, evidence / "verifier"
    result.output = tail(evidence / "agent" / "stdout.txt", limits.OUTPUT_BYTES)
    result.stderr = tail(evidence / "agent" / "stderr.txt", limits.KEPT_LOG_BYTES)
    result.stderr += tail(evidence / "exception.txt", limits.KEPT_LOG_BYTES - len(result.stderr))
    if not (result.usage and result.usage.calls):  # what the gateway saw beats what the agent says
        result.usage = ran.usage
        if trajectory := read_trajectory(folder):
            result.trajectory = msgspec.json.encode(trajectory)
    if result.faults or result.ending == "interrupted":
        return
    result.feedback = feedback(logs)
    # A reward outside [0, 1] is a fault to Harbor's reader, but the suite may have declared a range.
    if ran.fault and not (ran.rewards and ran.fault.detail not in ran.exceptions):
        result.faults.append(ran.fault)
    elif ran.rewards is not None:
        take_rewards(trial, ran.rewards, logs)


def _keep_files(folder: Path, evidence: Path) -> None:
    """Only regular files: a container wrote some of them."""
    root = folder.resolve()
    for path in root.rglob("*"):
        if path.resolve() == path and path.is_file():
            kept = evidence / path.relative_to(root)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, kept)
