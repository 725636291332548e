"""Imported jobs, their trials, and two jobs side by side."""

from collections.abc import Iterator

from rsis.text import Line, Piece, Styled, dim, excerpt, named, next_step, table, warnings
from rsis.views.lifts import lift_cells, reward_cell
from rsistore.experiment.results import SuiteLift
from rsistore.queries.wording import count, dollars, joined, paths_text
from rsistore.reports.commands.imports import (
    ImportedJobRow,
    ImportedJobs,
    ImportedTrialRow,
    JobsCompared,
    JobsTakenIn,
)


def taken_in_lines(done: JobsTakenIn) -> Iterator[Line]:
    yield from job_lines(done)
    yield ""
    if done.new_jobs:
        trials, jobs = count(done.new_trials, "new trial"), count(done.new_jobs, "job")
        yield f"imported {trials} of {jobs} into {done.store}"
    else:
        yield f"nothing is new: {done.store} has all of these"
    if done.masked:
        yield from warnings([f"secrets were masked in the stored copy of {paths_text(done.masked, 3)}"])
    if done.left_out:
        yield from warnings([f"not stored: {paths_text(done.left_out, 3)}"])
    yield next_step("rsis import list JOB, or rsis import compare BASELINE CANDIDATE")


def job_lines(listing: ImportedJobs) -> Iterator[Line]:
    if listing.jobs:
        yield from table(["id", "job", ">trials", ">mean", ">cost", "not scored"], map(_job, listing.jobs))
    else:
        yield from ["no job has been imported", next_step("rsis import harbor DIR")]


def trial_lines(listing: ImportedJobs) -> Iterator[Line]:
    yield from table(["trial", ">reward", ">tokens in", ">out", ">cost", "note"], map(_trial, listing.trials))
    yield ""
    yield from job_lines(listing)
    yield next_step("rsis show TRIAL")


def comparison_lines(compared: JobsCompared) -> Iterator[Line]:
    moved = [
        (task.candidate - task.baseline, task)
        for task in compared.tasks
        if task.baseline is not None and task.candidate is not None and task.baseline != task.candidate
    ]
    if moved:
        rows: Iterator[list[Piece]] = (
            [
                task.task,
                f"{task.baseline:.2f}",
                f"{task.candidate:.2f}",
                Styled(f"{change:+.2f}", "green" if change > 0 else "red"),
            ]
            for change, task in sorted(moved, key=lambda pair: -pair[0])
        )
        yield from [*table(["task", ">baseline", ">candidate", ">change"], rows), ""]
    lift = SuiteLift(
        compared.paired,
        compared.baseline,
        compared.candidate,
        compared.lift,
        compared.interval,
        compared.finding,
    )
    heads = [">tasks", ">baseline", ">candidate", ">lift", "95% interval", "finding"]
    yield from table(heads, [lift_cells(lift)])
    won = sum(change > 0 for change, _ in moved)
    tally = f"{won} won, {len(moved) - won} lost, {compared.paired - len(moved)} tied"
    yield [dim(joined(tally, "not a holdout: tuning on these tasks overstates the lift"))]
    yield from warnings(compared.warnings)


def _job(job: ImportedJobRow) -> list[Piece]:
    unfinished = f" of {job.planned:,}" if job.planned and job.planned > job.trials else ""
    return [
        named(job.id),
        job.name,
        f"{job.trials:,}{unfinished}",
        "" if job.mean is None else f"{job.mean:.2f}",
        "" if job.usd is None else "≥ " * bool(job.unpriced) + dollars(job.usd),
        ", ".join(f"{number:,} {outcome}" for outcome, number in job.outcomes.items() if outcome != "scored"),
    ]


def _trial(trial: ImportedTrialRow) -> list[Piece]:
    reward = Styled(trial.outcome, "red") if trial.reward is None else reward_cell(trial.reward)
    tokens = ("" if number is None else f"{number:,}" for number in (trial.input_tokens, trial.output_tokens))
    cost = "" if trial.usd is None else dollars(trial.usd)
    return [trial.name, reward, *tokens, cost, excerpt(trial.reason or "", 60)]
