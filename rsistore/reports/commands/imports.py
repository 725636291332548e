"""What `rsis import` and `rsis show` give for jobs that another tool ran."""

from collections import Counter
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

import msgspec
from msgspec import Struct

from rsistore.exchange.importers.importing import Import
from rsistore.ledger.reader import History
from rsistore.queries.analyses import suite_lift
from rsistore.queries.imported_jobs import counted_rewards, current_jobs, find_job
from rsistore.queries.scores.job_comparison import compare_jobs
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.imports import ImportedJob, ImportedOutcome, ImportedTrial
from rsistore.records.trials import Finding


class ImportedTrialRow(Struct, frozen=True):
    """`rewards` are the verifier's own values, and `reward` is null unless the trial is scored."""

    name: str
    job: str
    task: str
    outcome: ImportedOutcome
    reason: str | None
    rewards: dict[str, Any] | None
    reward: float | None
    usd: float | None
    input_tokens: int | None
    output_tokens: int | None
    agent: str | None
    model: str | None


class ImportedJobRow(Struct, frozen=True):
    """`mean` is over tasks. `usd` is a lower bound if any trial is `unpriced`."""

    id: str
    name: str
    planned: int | None
    trials: int
    outcomes: dict[ImportedOutcome, int]
    mean: float | None
    usd: float | None
    unpriced: int


class ImportedJobs(Struct, frozen=True):
    jobs: list[ImportedJobRow]
    trials: list[ImportedTrialRow]


class JobsTakenIn(ImportedJobs, frozen=True):
    """All that was found, new or not. `masked` and `left_out` are files."""

    store: str
    new_jobs: int
    new_trials: int
    masked: list[str]
    left_out: list[str]


class TaskMeans(Struct, frozen=True):
    """Null where no trial of the task counts."""

    task: str
    baseline: float | None
    candidate: float | None


class JobsCompared(Struct, frozen=True):
    """The means and the lift are over the `paired` tasks, which count in both jobs."""

    baseline: float
    candidate: float
    lift: float
    interval: tuple[float, float]
    finding: Finding
    paired: int
    tasks: list[TaskMeans]
    warnings: list[str]


def taken_in(done: Import, store: str) -> JobsTakenIn:
    found = _listing(done.jobs)
    masked, left_out = ([str(path) for path in paths] for paths in (done.masked, done.left_out))
    return JobsTakenIn(found.jobs, found.trials, store, done.new_jobs, done.new_trials, masked, left_out)


def imported_jobs(history: History, name: str | None = None) -> ImportedJobs:
    """One job, or all of them."""
    return _listing(dict([find_job(history, name)]) if name else current_jobs(history))


def compared(history: History, baseline: str, candidate: str) -> JobsCompared:
    comparison = compare_jobs(find_job(history, baseline)[1], find_job(history, candidate)[1])
    lift = suite_lift(comparison.lift)
    return JobsCompared(
        lift.baseline,
        lift.candidate,
        lift.lift,
        lift.interval,
        lift.finding,
        lift.tasks,
        [TaskMeans(task, _share(old, ONE), _share(new, ONE)) for task, old, new in comparison.tasks],
        comparison.warnings,
    )


def imported_trial_row(job: ImportedJob, trial: ImportedTrial) -> ImportedTrialRow:
    return ImportedTrialRow(
        trial.name,
        job.name,
        trial.task,
        trial.outcome,
        trial.reason,
        msgspec.json.decode(trial.rewards),
        _share(trial.reward, ONE),
        _share(trial.usage.nano_usd, DOLLAR),
        trial.usage.input_tokens,
        trial.usage.output_tokens,
        trial.agent,
        trial.model,
    )


def _listing(jobs: Mapping[str, ImportedJob]) -> ImportedJobs:
    return ImportedJobs(
        [_job_row(job_id, job) for job_id, job in jobs.items()],
        [imported_trial_row(job, trial) for job in jobs.values() for trial in job.trials],
    )


def _job_row(job_id: str, job: ImportedJob) -> ImportedJobRow:
    costs = [trial.usage.nano_usd for trial in job.trials if trial.usage.nano_usd is not None]
    return ImportedJobRow(
        job_id,
        job.name,
        job.planned,
        len(job.trials),
        dict(Counter(trial.outcome for trial in job.trials)),
        _mean(counted_rewards(job.trials).values()),
        sum(costs) / DOLLAR if costs else None,
        len(job.trials) - len(costs),
    )


def _mean(tasks: Iterable[list[int]]) -> float | None:
    means = [fmean(rewards) for rewards in tasks]
    return round(fmean(means)) / ONE if means else None


def _share(amount: int | None, whole: int) -> float | None:
    return None if amount is None else amount / whole
