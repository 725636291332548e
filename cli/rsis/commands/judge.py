import sys

import click

from rsis.app import NOT_KEPT, App, check_option, close_failed_option, define, runner_options
from rsis.questions import no_worse_options
from rsis.text import Line
from rsis.views.verdicts import judgement_lines, lost_lines
from rsistore.campaign.claims import claim_of
from rsistore.campaign.judge import judge
from rsistore.experiment.results import Judgement
from rsistore.queries.browsing.lost_tasks import with_commands_for


@define(
    Judgement,
    "rsis judge",
    "rsis judge 3f9a1c2 --jobs 16",
    "rsis judge --no-worse --check",
    'rsis judge --accept "the old model is being retired"',
)
@click.argument("rev", default="HEAD")
@no_worse_options
@click.option("--suite", metavar="NAME", help="Ask whether it is better on this suite, and harms no other.")
@click.option("--accept", metavar="WHY", help="Keep it with no test. Every report says so, with your reason.")
@click.option(
    "--reuse",
    is_flag=True,
    help="Use last_kept's stored trials. Only for an edit made without sight of them.",
)
@check_option
@close_failed_option
@runner_options
def command(
    app: App,
    rev: str,
    no_worse: bool,
    margin: float | None,
    suite: str | None,
    accept: str | None,
    reuse: bool,
    check: bool,
    close_failed: bool,
) -> None:
    """Compare HEAD with last_kept; a KEEP moves last_kept.

    Asked again, it gives the recorded verdict. After a stop or a crash, it carries on where it was.
    With --check and no REV, a harness that is last_kept already is no gain.
    """
    claim = claim_of(no_worse, margin, suite, accept)
    with app.showing_partial(judgement_lines):
        judged = judge(app.experiment(), rev, claim, close_failed=close_failed, reuse=reuse)
    app.show(with_commands_for(app.place, judged), view)
    unchanged = judged.verdict == "keep" and judged.recorded and rev == "HEAD"
    if check and unchanged:
        app.terminal.warn(
            "HEAD is last_kept already, so there is no new gain; `judge last_kept` asks for its verdict"
        )
    if check and (unchanged or judged.verdict != "keep"):
        sys.exit(NOT_KEPT)


def view(judged: Judgement) -> list[Line]:
    return [*judgement_lines(judged), *lost_lines(judged)]
