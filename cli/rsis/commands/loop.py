import sys
from contextlib import closing

import click

from rsis.app import NOT_KEPT, App, check_option, close_failed_option, define, runner_options
from rsis.views.rounds import RoundsTable, summary_lines
from rsistore.experiment.results import LoopResult


@define(LoopResult, "rsis loop --rounds 10", "rsis loop --rounds 20 --jobs 16")
@click.option(
    "--rounds",
    type=click.IntRange(1, 1_000_000),
    metavar="N",
    help="The campaign's total, so the same command resumes. By default 10, or a preset's own.",
)
@check_option
@close_failed_option
@runner_options
def command(app: App, rounds: int | None, check: bool, close_failed: bool) -> None:
    """Propose and judge edits, unattended.

    Each round shows the proposer in rsis.toml how last_kept does on train, and judges its edit. Write your
    goal in program.md. The work folder and HEAD stay as they are: `rsis restore last_kept` gets the result.
    """
    from rsistore.campaign.search.loop import loop

    app.terminal = RoundsTable(is_result=not app.json)
    with closing(app.terminal), app.showing_partial(summary_lines):
        looped = loop(app.experiment(), rounds, close_failed=close_failed)
    app.show(looped, summary_lines)
    if check and not any(ended.verdict == "keep" for ended in looped.rounds):
        sys.exit(NOT_KEPT)
