from collections.abc import Iterator

import click

from rsis.app import App, define, runner_options
from rsis.completing import complete_rev
from rsis.text import Line, Piece, Styled, bold, dim, excerpt, named, table
from rsis.views.lifts import reward_cell
from rsistore.campaign.run import run
from rsistore.experiment.results import RunResult, SuiteScore, TrialRow
from rsistore.queries.wording import count, value_text


@define(
    RunResult, "rsis run", "rsis run H0 --repeats 3", "rsis run --json | jq '.tasks[] | select(.reward == 0)'"
)
@click.argument("rev", default="HEAD", shell_complete=complete_rev)
@click.option("--repeats", type=click.IntRange(1, 1000), default=1, metavar="N", help="Trials of each task.")
@click.option("--fresh", is_flag=True, help="Run new trials, and do not reuse finished ones.")
@runner_options
def command(app: App, rev: str, repeats: int, fresh: bool) -> None:
    """Score a commit on the train tasks, with outputs and feedback.

    It decides nothing, and works before `rsis start`, to debug a set-up.
    """
    app.show(run(app.experiment(), rev, repeats=repeats, fresh=fresh), view)


def view(ran: RunResult) -> Iterator[Line]:
    yield from table(["task", ">reward", "output", "feedback", "receipt"], map(_cells, ran.tasks))
    yield ""
    for name, suite in ran.suites.items():
        yield [
            named(ran.commit),
            " scores ",
            bold(_mean_text(suite)),
            f" on {name} · {count(suite.trials, 'train trial')}",
        ]
    if reused := max(len(ran.tasks) - ran.ran, 0):
        yield [dim(f"{reused:,} of them had run before; --fresh runs new ones")]


def _mean_text(suite: SuiteScore) -> str:
    if not suite.goal:
        return f"{suite.mean:.2f}"
    if suite.failed == suite.trials:
        return "no number"
    failed = f"; {suite.failed:,} gave no number" if suite.failed else ""
    return f"{value_text(suite.mean)} ({suite.goal} is better{failed})"


def _cells(trial: TrialRow) -> list[Piece]:
    if trial.reward is None:
        cause = (trial.feedback or trial.stderr).strip().rpartition("\n")[2]
        ending = trial.ending if trial.outcome == "unscored" else trial.outcome
        return [
            trial.task,
            Styled(ending, "red"),
            excerpt(trial.output, 28),
            excerpt(cause, 80),
            named(trial.receipt),
        ]
    reward = reward_cell(trial.reward) if trial.value is None else value_text(trial.value)
    return [trial.task, reward, excerpt(trial.output, 28), excerpt(trial.feedback, 44), named(trial.receipt)]
