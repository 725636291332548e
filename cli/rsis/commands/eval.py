from collections.abc import Iterator

import click

from rsis.app import App, define, runner_options
from rsis.completing import complete_rev
from rsis.text import Line, dim, named, table
from rsistore.campaign.evaluate import evaluate
from rsistore.queries.scores.evaluations import Evaluation
from rsistore.records.settings import Split
from rsistore.reports.text.evaluations import EVAL_HEADS, EVAL_NOTE, evaluation_rows


@define(
    Evaluation,
    "rsis eval H0 last_kept",
    "rsis eval --model anthropic/claude-sonnet-4-5 --model anthropic/claude-haiku-4-5",
    "rsis eval last_kept --repeats 8",
)
@click.argument("revs", nargs=-1, metavar="[REV]...", shell_complete=complete_rev)
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="In place of `[model]`. Give it once for each."
)
@click.option(
    "--split",
    type=click.Choice(["train", "validation"], case_sensitive=False),
    default="validation",
    help="The tasks to run. By default validation.",
)
@click.option("--repeats", type=click.IntRange(1, 1000), default=1, metavar="N", help="Trials of each task.")
@runner_options
def command(app: App, revs: tuple[str, ...], models: tuple[str, ...], split: Split, repeats: int) -> None:
    """Measure each harness with each model, in one table.

    It decides nothing, draws on the budget, and works before `rsis start`. Asked again, it runs only the
    trials that are missing. With no REV it measures HEAD.
    """
    with app.showing_partial(view):
        evaluation = evaluate(app.experiment(), revs, models, split, repeats)
    app.show(evaluation, view)


def view(evaluation: Evaluation) -> Iterator[Line]:
    rows = list(evaluation_rows(evaluation))
    used = [column for column in range(1, len(EVAL_HEADS)) if any(row[column] for row in rows)]
    yield from table(
        [EVAL_HEADS[column] for column in (0, *used)],
        ([named(row[0]), *(row[column] for column in used)] for row in rows),
    )
    if len(evaluation.arms) > 1:
        yield from ("", [dim(EVAL_NOTE)])
