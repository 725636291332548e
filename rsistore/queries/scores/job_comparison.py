"""Two imported jobs, task by task."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from rsistore.errors import BadInput
from rsistore.gates.base import mean
from rsistore.gates.holdout import lift_of
from rsistore.queries.imported_jobs import counted_rewards
from rsistore.records.imports import ImportedJob, ImportedTrial
from rsistore.records.trials import Lift

_MOST_NAMED = 20


class TaskPair(NamedTuple):
    """A task's mean reward in each job, in millionths; None where no trial of it counts."""

    task: str
    baseline: int | None
    candidate: int | None


@dataclass(frozen=True)
class JobComparison:
    """`lift` is over the tasks that count in both jobs, with the interval of a holdout report."""

    tasks: list[TaskPair]
    lift: Lift
    warnings: list[str]


def compare_jobs(baseline: ImportedJob, candidate: ImportedJob) -> JobComparison:
    before, after = _by_task(baseline, candidate), _by_task(candidate, baseline)
    tasks = [
        TaskPair(task, _mean(before.get(task, [])), _mean(after.get(task, [])))
        for task in sorted({*before, *after})
    ]
    pairs = {task: (old, new) for task, old, new in tasks if old is not None and new is not None}
    if not pairs:
        shared = before.keys() & after.keys()
        lack = "no task with a trial that counts in both" if shared else "no task in common"
        hint = "compare two runs of the same tasks; `rsis import list JOB` shows a job's trials"
        raise BadInput("tasks", f"{baseline.name} and {candidate.name} have {lack}", hint)
    warnings = [warning for job in (baseline, candidate) for warning in _warnings(job)]
    if len(pairs) < len(tasks):
        warnings.append(
            f"left out, for lack of a score in both jobs: {len(tasks) - len(pairs)} of {len(tasks)} tasks"
        )
    for job, trials in ((baseline, before), (candidate, after)):
        if down := sorted(task for task in trials.keys() - pairs.keys() if _verifier_failed(trials[task])):
            more = f" and {len(down) - _MOST_NAMED} more" if len(down) > _MOST_NAMED else ""
            named = ", ".join(down[:_MOST_NAMED]) + more
            warnings.append(f"left out of both jobs, because the verifier failed in {job.name}: {named}")
    changed = [
        task
        for task in pairs
        if len({trial.task_digest for trial in before[task] + after[task]} - {None}) > 1
    ]
    if changed:
        warnings.append(
            f"the checksum of the task's files differs between trials of {len(changed)} of "
            f"{len(pairs)} tasks, such as {changed[0]}"
        )
    return JobComparison(tasks, lift_of([[pair] for pair in pairs.values()]), warnings)


def _by_task(job: ImportedJob, other: ImportedJob) -> dict[str, list[ImportedTrial]]:
    """Some versions of a dataset call a task `org/name`, and others just `name`."""
    own, others = {trial.task for trial in job.trials}, {trial.task for trial in other.trials}
    spellings = defaultdict(list)
    for task in own:
        spellings[task.rpartition("/")[2]].append(task)
    plain = {
        tasks[0]: name
        for name, tasks in spellings.items()
        if len(tasks) == 1 and name in others and tasks[0] not in others
    }
    trials = defaultdict(list)
    for trial in job.trials:
        trials[plain.get(trial.task, trial.task)].append(trial)
    return dict(trials)


def _mean(trials: list[ImportedTrial]) -> int | None:
    rewards = next(iter(counted_rewards(trials).values()), None)
    return mean(rewards) if rewards else None


def _verifier_failed(trials: list[ImportedTrial]) -> bool:
    return any(trial.outcome == "infra" and (trial.reason or "").startswith("verifier") for trial in trials)


def _warnings(job: ImportedJob) -> list[str]:
    warnings = []
    if lost := sum(trial.outcome in ("infra", "interrupted") for trial in job.trials):
        warnings.append(
            f"{job.name} lost {lost} of {len(job.trials)} trials to infrastructure or interruption"
        )
    if len(agents := {(trial.agent, trial.model) for trial in job.trials if trial.agent}) > 1:
        warnings.append(f"{job.name} mixes {len(agents)} agents or models, and their trials are averaged")
    return warnings
