from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.text import Line, named, next_step
from rsistore.campaign.holdout.freeze import Approval, approve


@define(Approval, "rsis approve", "rsis approve 3f9a1c2")
@click.argument("rev", required=False, shell_complete=complete_rev)
def command(app: App, rev: str | None) -> None:
    """Agree, as a second person, that the holdout may open.

    For a plan with `[holdout] approvers`. With REV, only if that is the frozen candidate.
    """
    app.show(approve(app.stored(), rev), view)


def view(approval: Approval) -> Iterator[Line]:
    yield ["approved ", named(approval.candidate), " against H0 ", named(approval.baseline)]
    yield f"frozen by {approval.frozen_by}"
    yield next_step("rsis push, so that the holdout can open")
