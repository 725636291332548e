import click

from rsis.app import App, define
from rsis.terminal import print_json
from rsis.views.objects import shown_lines
from rsistore.errors import BadInput
from rsistore.reports.objects import AnyShown, ShownTrial, show
from rsistore.tasks.atif import to_atif


@define(AnyShown, "rsis show", "rsis show H1", "rsis show holdout_consumed", "rsis show 5c1e0aa --atif")
@click.argument("rev", default="HEAD")
@click.option("--atif", is_flag=True, help="Print a trial's trajectory as ATIF, Harbor's format.")
def command(app: App, rev: str, atif: bool) -> None:
    """Show a commit, a decision, a trial or any other object.

    A commit comes with its verdict and diff, a decision with the tasks won and lost, and a trial's receipt
    with its output and its conversation with the model.
    """
    with app.history() as history:
        shown = show(history, rev)
    if not atif:
        return app.show(shown, shown_lines, paged=True)
    if not (isinstance(shown, ShownTrial) and shown.trajectory):
        raise BadInput(
            "revision", f"{rev} has no trajectory", "give the receipt of a trial that called a model"
        )
    receipt = shown.receipt
    return print_json(
        to_atif(
            shown.trajectory, session=shown.id, agent="harness", version=receipt.tree, usage=receipt.usage
        )
    )
