"""A Harbor task through `harbor run`: one job of one trial, read back as an ordinary result."""

import json
import re
import shlex
import shutil
from pathlib import Path

import msgspec

from rsistore import limits
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Command, Exit
from rsistore.sandboxes.harbor import AGENT, HarborSandbox
from rsistore.tasks.harbor_results import HarborTrial, read_trajectory, read_trial
from rsistore.trials.harbor.grading import FolderTrial, feedback, tail

_LONGEST_SECONDS = 24 * 3600  # Harbor enforces the task's own limits; this is for a Harbor that hangs
_OWN_COMMAND = re.compile(r"\s*harbor\s+(?=run\b)")


def run_through_harbor(job: FolderTrial) -> None:
    executor, result, scratch = job.executor, job.result, job.folder.parent
    assert isinstance(executor.sandbox, HarborSandbox)
    jobs = scratch / "jobs"
    with executor.access(job.trial, result) as access:
        variables = executor.variables(job.trial, job.task)
        command = Command(_arguments(job, jobs), job.harness, _LONGEST_SECONDS, env=variables, access=access)
        ended = executor.sandbox.run_harbor(command, scratch, job.stop)
        found = [(trial, folder) for folder in jobs.glob("job/*/") if (trial := read_trial(folder))]
        if ended.ending == "interrupted":
            result.ending = "interrupted"
            return
        if ended.fault or len(found) != 1 or found[0][0].ending == "interrupted":
            _note_failure(job, ended, len(found))
            return
        trial, folder = found[0]
        result.ending = trial.ending
    _keep_files(folder, job.evidence)
    _note_trial(job, trial, folder)


def _arguments(job: FolderTrial, jobs: Path) -> str:
    settings = job.executor.context.plan.harness
    if own := _OWN_COMMAND.match(settings.run):
        chosen = settings.run[own.end() :].strip()
    else:
        options: dict[str, object] = {"run": settings.run}
        if not (job.config.agent.timeout_sec or job.config.steps):
            options["timeout"] = float(settings.timeout)
        words = [f"--agent-kwarg={name}={json.dumps(value)}" for name, value in options.items()]
        chosen = shlex.join(["run", "--agent", AGENT, *words])
    # `--yes` lets a task read Harbor's environment, which holds only what the user listed.
    ours = ["--path", str(job.folder), "--jobs-dir", str(jobs), "--job-name", "job", "--quiet", "--yes"]
    return f"{chosen} {shlex.join([*ours, '--n-attempts', '1', '--max-retries', '0'])}"


def _note_failure(job: FolderTrial, ended: Exit, trials: int) -> None:
    job.result.stderr = (ended.stdout + ended.stderr)[-limits.KEPT_LOG_BYTES :]
    cause = f"ran {trials} trials in place of one" if trials > 1 else "finished no trial; see its log"
    job.result.faults.append(Fault("sandbox", ended.fault or f"`harbor run` {cause}"))


def _note_trial(job: FolderTrial, trial: HarborTrial, folder: Path) -> None:
    result, logs = job.result, job.evidence / "verifier"
    result.output = tail(job.evidence / "agent" / "stdout.txt", limits.OUTPUT_BYTES)
    result.stderr = tail(job.evidence / "agent" / "stderr.txt", limits.KEPT_LOG_BYTES)
    result.stderr += tail(job.evidence / "exception.txt", limits.KEPT_LOG_BYTES - len(result.stderr))
    if not (result.usage and result.usage.calls):  # what the gateway saw beats what the agent says
        result.usage = trial.usage
        if trajectory := read_trajectory(folder):
            result.trajectory = msgspec.json.encode(trajectory)
    if result.faults or result.ending == "interrupted":
        return
    result.feedback = feedback(logs)
    # A reward outside [0, 1] is a fault to Harbor's reader, but the suite may have declared a range.
    if trial.fault and not (trial.rewards and trial.fault.detail not in trial.exceptions):
        result.faults.append(trial.fault)
    elif trial.rewards is not None:
        job.take_rewards(trial.rewards, logs)


def _keep_files(folder: Path, evidence: Path) -> None:
    """Only regular files: a container wrote some of them."""
    root = folder.resolve()
    for path in root.rglob("*"):
        if path.resolve() == path and path.is_file():
            kept = evidence / path.relative_to(root)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, kept)
