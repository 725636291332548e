import sys

import click

from rsis.app import NOT_KEPT, App, check_option, close_failed_option, define, runner_options
from rsis.views.verdicts import judgement_lines
from rsistore.campaign.judge import judge
from rsistore.experiment.results import Judgement


@define(Judgement, "rsis judge", "rsis judge 3f9a1c2 --jobs 16", "rsis judge --check")
@click.argument("rev", default="HEAD")
@check_option
@close_failed_option
@runner_options
def command(app: App, rev: str, check: bool, close_failed: bool) -> None:
    """Compare HEAD with last_kept; a KEEP moves last_kept.

    Asked again, it gives the recorded verdict. After a stop or a crash, it carries on where it was.
    """
    with app.showing_partial(judgement_lines):
        judged = judge(app.experiment(), rev, close_failed=close_failed)
    app.show(judged, judgement_lines)
    if check and judged.verdict != "keep":
        sys.exit(NOT_KEPT)
