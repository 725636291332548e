from collections import Counter
from collections.abc import Iterator
from functools import partial
from shlex import quote

import click

from rsis.app import App, define, runner_options
from rsis.completing import complete_rev
from rsis.text import Line, Piece, bold, dim, excerpt, named, next_step, table
from rsis.views.trials import output_lines, result_cell, task_lines, trial_heading
from rsistore.campaign.run import run
from rsistore.campaign.task_selection import TaskSelection
from rsistore.errors import last_line
from rsistore.experiment.results import RunResult, SuiteScore, TrialRow
from rsistore.queries.wording import command_text, count, joined, value_text
from rsistore.records.base import short
from rsistore.records.plans import suite_of

_FIRST_FAILURES = 3


@define(
    RunResult,
    "rsis run",
    "rsis run --failed",
    "rsis run --task q12 --task q40 --fresh",
    "rsis run H0 --repeats 3",
    "rsis run --json | jq '.tasks[] | select(.reward == 0)'",
)
@click.argument("rev", default="HEAD", shell_complete=complete_rev)
@click.option("--failed", is_flag=True, help="Only the tasks that failed when they last ran.")
@click.option("--suite", "suites", multiple=True, metavar="NAME", help="Only this suite. May be repeated.")
@click.option("--task", "tasks", multiple=True, metavar="ID", help="Only this task. May be repeated.")
@click.option("--repeats", type=click.IntRange(1, 1000), default=1, metavar="N", help="Trials of each task.")
@click.option("--fresh", is_flag=True, help="Run new trials, and do not reuse finished ones.")
@runner_options
def command(
    app: App,
    rev: str,
    failed: bool,
    suites: tuple[str, ...],
    tasks: tuple[str, ...],
    repeats: int,
    fresh: bool,
) -> None:
    """Score a commit on the train tasks, with outputs and feedback.

    It decides nothing, and works before `rsis start`, to debug a set-up. A task fails if it scores below
    full marks. After an edit, --failed runs only those; with no edit, it shows each of them at no cost.
    """
    selection = TaskSelection(failed, suites, tasks)
    ran = run(app.experiment(), rev, selection, repeats=repeats, fresh=fresh)
    again = command_text(app.place, "run", *([] if rev == "HEAD" else [short(ran.commit)]))
    app.show(ran, partial(view, selection=selection, again=again, repeats=repeats, fresh=fresh))


def view(
    ran: RunResult, selection: TaskSelection, again: str, *, repeats: int, fresh: bool
) -> Iterator[Line]:
    """`again` is the command that runs this commit."""
    if not ran.tasks:
        yield "none of these tasks failed last time, so nothing ran"
        yield next_step(again)
        return
    yield from table(["task", ">reward", "output", "feedback", "receipt"], map(_cells, ran.tasks))
    worst = {trial.task: trial for trial in sorted(ran.tasks, key=lambda trial: -(trial.reward or 0))}
    shown = list(dict.fromkeys(trial.task for trial in ran.tasks)) if selection.tasks else ran.failed
    most = len(shown) if selection.tasks or selection.failed else _FIRST_FAILURES
    for trial in (worst[task] for task in shown[:most]):
        yield from trial_heading(trial.task, trial)
        yield from [*task_lines(trial), *output_lines(trial)]
    if more := len(shown[most:]):
        narrowed = "".join(f" --suite {quote(suite)}" for suite in ran.suites if selection.suites)
        each = f"{again} --failed{narrowed}" + f" --repeats {repeats}" * (repeats > 1)
        yield ""
        yield [dim(f"and {more:,} more failed; `{each}` shows each")]
    yield ""
    tried, failed = (Counter(map(suite_of, tasks)) for tasks in (worst, ran.failed))
    for name, suite in ran.suites.items():
        yield [named(ran.commit), *_result(name, suite, tried[name], failed[name])]
    if ran.left_out:
        yield [dim(f"{count(ran.left_out, 'train task')} left out; `{again}` gives the whole score")]
    if reused := max(len(ran.tasks) - ran.ran, 0):
        yield [dim(f"{reused:,} of the trials had run before" + "; --fresh runs new ones" * (not fresh))]


def _result(name: str, suite: SuiteScore, tried: int, failed: int) -> list[Piece]:
    """The mean of tasks that were picked is no score of the harness, so they are only counted."""
    trials = count(suite.trials, "train trial")
    if not suite.left_out:
        return [" scores ", bold(_mean_text(suite)), f" on {name} · {trials}"]
    passed = bold(f"{tried - failed:,} of {count(tried, 'chosen task')}")
    return [" gives a number on " if suite.goal else " passes ", passed, " " + joined(f"of {name}", trials)]


def _mean_text(suite: SuiteScore) -> str:
    if not suite.goal:
        return f"{suite.mean:.2f}"
    if suite.failed == suite.trials:
        return "no number"
    failed = f"; {suite.failed:,} gave no number" if suite.failed else ""
    return f"{value_text(suite.mean)} ({suite.goal} is better{failed})"


def _cells(trial: TrialRow) -> list[Piece]:
    cause = last_line(trial.feedback or trial.stderr)
    feedback = excerpt(cause, 80) if trial.reward is None else excerpt(trial.feedback, 44)
    return [trial.task, result_cell(trial), excerpt(trial.output, 28), feedback, named(trial.receipt)]
