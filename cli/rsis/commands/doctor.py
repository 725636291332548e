from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.text import Line, Styled, dim, next_step
from rsis.views.examples import example_lines
from rsistore.campaign.doctor import Diagnosis, check_up
from rsistore.errors import BadInput

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@define(Diagnosis, "rsis doctor", "rsis doctor --offline")
@click.option("--offline", is_flag=True, help="Look for each model's key, but do not call the model.")
def command(app: App, offline: bool) -> None:
    """Check the set-up, sandbox, model and keys.

    It says how to mend what is wrong. It records nothing. Each model gets one call of a few tokens, outside
    the budget. With a model, the harness is started on one train task, and its calls are named and refused.
    """
    try:
        experiment = app.experiment()
    except BadInput:  # the checks name that, among the others
        experiment = app.experiment(Path.cwd())
    with app.showing_partial(view):
        app.show(check_up(experiment, offline=offline), view)


def view(checkup: Diagnosis) -> Iterator[Line]:
    width = max(len(check.name) for check in checkup.checks) + 2
    for check in checkup.checks:
        yield [Styled(check.status.ljust(9), _COLOURS[check.status]), check.name.ljust(width), check.message]
        if check.hint:
            yield [" " * (9 + width), dim("hint: "), check.hint]
    yield from example_lines(checkup.examples)
    if checkup.ok:
        yield next_step("rsis run shows real trials, and rsis status what comes after")
