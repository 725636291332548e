"""Looking up the jobs and trials that a store has imported."""

import difflib
from collections import defaultdict
from collections.abc import Iterable

from rsistore.errors import BadInput
from rsistore.ledger.reader import History
from rsistore.records.base import short
from rsistore.records.imports import ImportedJob, ImportedTrial
from rsistore.records.lenient import parse_object
from rsistore.records.snapshots import Tree
from rsistore.records.trajectories import Trajectory
from rsistore.store.objects import Store
from rsistore.tasks.harbor_results import trajectory_among

_SHORTEST_PREFIX = 4


def current_jobs(history: History) -> dict[str, ImportedJob]:
    """By id, the fullest import of each job: the one with the most finished trials, and then the latest."""
    by_name: dict[str, dict[str, ImportedJob]] = defaultdict(dict)
    for job_id, job in _all_jobs(history).items():
        namesakes = by_name[job.name]
        versions = {other_id: other for other_id, other in namesakes.items() if _same_job(job, other)}
        if all(_finished(job) >= _finished(other) for other in versions.values()):
            for other_id in versions:
                del namesakes[other_id]
            namesakes[job_id] = job
    return {job_id: job for namesakes in by_name.values() for job_id, job in namesakes.items()}


def find_job(history: History, name: str) -> tuple[str, ImportedJob]:
    """A job by its folder's name, or any import of one by a prefix of its id."""
    current = current_jobs(history)
    found = _jobs_called(history, current, name)
    if not found:
        near = difflib.get_close_matches(
            name.rstrip("/").rpartition("/")[2], [j.name for j in current.values()], 1
        )
        hint = f"did you mean {near[0]}?" if near else "`rsis import list` shows the imported jobs"
        raise BadInput("name", f"no imported job is called {name}", hint)
    if len(found) > 1:
        hint = f"give one of their ids: {', '.join(map(short, found))}"
        raise BadInput("name", f"{len(found)} imported jobs are called {name}", hint)
    return next(iter(found.items()))


def find_trial(history: History, name: str) -> tuple[ImportedJob, ImportedTrial] | None:
    """A trial by its folder's name, or as JOB/TRIAL, with its job; None if the store has no such trial."""
    job_name, _, trial_name = name.rstrip("/").rpartition("/")
    current = current_jobs(history)
    jobs = _jobs_called(history, current, job_name) if job_name else current
    found = {
        trial: job_id for job_id, job in jobs.items() for trial in job.trials if trial.name == trial_name
    }
    if len(found) > 1:
        hint = "give one of: " + ", ".join(f"{short(job_id)}/{trial_name}" for job_id in found.values())
        raise BadInput("name", f"{len(found)} imported trials are called {name}", hint)
    return next(((jobs[job_id], trial) for trial, job_id in found.items()), None)


def trajectory_of(store: Store, trial: ImportedTrial) -> Trajectory | None:
    files = store.get(trial.files.tree, Tree).files
    present = {path: file.blob for path, file in files.items() if not store.absence(file.blob)}
    return trajectory_among(present, lambda path: parse_object(store.read(present[path])) or {})


def counted_rewards(trials: Iterable[ImportedTrial]) -> dict[str, list[int]]:
    """Each task's rewards. As in a gate, an unscored trial counts as 0, and an outage does not count."""
    rewards: dict[str, list[int]] = defaultdict(list)
    for trial in trials:
        if trial.outcome in ("scored", "unscored"):
            rewards[trial.task].append(trial.reward or 0)
    return dict(rewards)


def _all_jobs(history: History) -> dict[str, ImportedJob]:
    return {job_id: history.store.get(job_id, ImportedJob) for job_id in history.state.imported_jobs()}


def _jobs_called(history: History, current: dict[str, ImportedJob], name: str) -> dict[str, ImportedJob]:
    named = {job_id: job for job_id, job in current.items() if job.name == name.rstrip("/")}
    if named or len(name) < _SHORTEST_PREFIX:
        return named
    ids = [job_id for job_id in history.state.imported_jobs() if job_id.startswith(name)]
    return {job_id: history.store.get(job_id, ImportedJob) for job_id in ids}


def _same_job(one: ImportedJob, other: ImportedJob) -> bool:
    if one.source_id and other.source_id:
        return one.source_id == other.source_id
    return not {trial.name for trial in one.trials}.isdisjoint(trial.name for trial in other.trials)


def _finished(job: ImportedJob) -> int:
    return sum(trial.outcome != "interrupted" for trial in job.trials)
