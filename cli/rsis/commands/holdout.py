import sys

import click

from rsis.app import NOT_KEPT, App, check_option, close_failed_option, define, runner_options
from rsis.views.holdouts import holdout_lines
from rsistore.campaign.holdout.attempt import holdout
from rsistore.campaign.planning.seal import check_unspent
from rsistore.errors import BadInput
from rsistore.experiment.results import HoldoutReport


@define(HoldoutReport, "rsis holdout --once", "rsis holdout --resume", "rsis show holdout_consumed")
@click.option("--once", is_flag=True, help="Open the sealed tasks. It cannot be undone or repeated.")
@click.option("--resume", is_flag=True, help="Run the missing trials of an attempt that was interrupted.")
@check_option
@close_failed_option
@runner_options
def command(app: App, once: bool, resume: bool, check: bool, close_failed: bool) -> None:
    """Measure H0 and the frozen candidate on the sealed tasks, once.

    The tasks are spent before the first trial, for every store that shares your witness.
    """
    experiment = app.experiment()
    if not (once or resume):
        check_unspent(experiment, resume=False)
        raise BadInput(
            "usage", "the holdout opens only once", "if the search is over, run `rsis holdout --once`"
        )
    report = holdout(experiment, resume=resume, close_failed=close_failed)
    app.show(report, holdout_lines)
    if check and not report.gained:
        sys.exit(NOT_KEPT)
