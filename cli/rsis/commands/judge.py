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
    With --check and no REV, a harness that is last_kept already is no gain.
    """
    with app.showing_partial(judgement_lines):
        judged = judge(app.experiment(), rev, close_failed=close_failed)
    app.show(judged, judgement_lines)
    unchanged = judged.verdict == "keep" and judged.recorded and rev == "HEAD"
    if check and unchanged:
        app.terminal.warn(
            "HEAD is last_kept already, so there is no new gain; `judge last_kept` asks for its verdict"
        )
    if check and (unchanged or judged.verdict != "keep"):
        sys.exit(NOT_KEPT)
