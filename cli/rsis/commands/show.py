from functools import partial

import click

from rsis.app import App, define
from rsis.terminal import print_json
from rsis.views.objects import shown_lines
from rsistore.errors import BadInput
from rsistore.reports.commands.show import AnyShown, atif, show, shown_task


@define(
    AnyShown,
    "rsis show",
    "rsis show H1",
    "rsis show 3f9a1c2 --task q12",
    "rsis show holdout_consumed",
    "rsis show 5c1e0aa --atif",
    "rsis show regex-log__6zqcB37",
)
@click.argument("rev", default="HEAD")
@click.option("--task", metavar="ID", help="Show one task of a verdict, with both harnesses' outputs.")
@click.option("--atif", "as_atif", is_flag=True, help="Print a trial's trajectory as ATIF, Harbor's format.")
def command(app: App, rev: str, task: str | None, as_atif: bool) -> None:
    """Show a commit, a decision, a trial or any other object.

    A commit comes with its verdict and diff, a decision with the tasks won and lost, and a trial's receipt
    with its output and its conversation with the model. An imported trial goes by its folder's name.
    """
    with app.history() as history:
        shown = show(history, rev) if task is None else shown_task(history, rev, task)
    if not as_atif:
        app.show(shown, partial(shown_lines, place=app.place), paged=True)
    elif document := atif(shown):
        print_json(document)
    else:
        raise BadInput("revision", f"{rev} has no trajectory", "give a trial that called a model")
